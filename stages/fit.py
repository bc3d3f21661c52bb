"""Train one statistical model: `python -m stages.fit MODEL`."""

import sys

from dragoman.pipeline.model_stages import skip_disabled_model

if __name__ == "__main__" and not skip_disabled_model("train", sys.argv[1]):
    from dragoman.pipeline.fit import run_fit_stage  # a slow import

    run_fit_stage(sys.argv[1])
