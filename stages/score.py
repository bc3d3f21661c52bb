"""Score one model, write its model card and log its MLflow run: `python -m stages.score MODEL`."""

import sys

from dragoman.pipeline.model_stages import skip_disabled_model

if __name__ == "__main__" and not skip_disabled_model("score", sys.argv[1]):
    from dragoman.pipeline.score import run_score_stage  # a slow import

    run_score_stage(sys.argv[1])
