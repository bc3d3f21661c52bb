"""Train one model: `python -m stages.train MODEL`."""

import sys

from dragoman.pipeline.model_stages import skip_disabled_model

if __name__ == "__main__" and not skip_disabled_model("train", sys.argv[1]):
    from dragoman.pipeline.train import run_train_stage  # a slow import

    run_train_stage(sys.argv[1])
