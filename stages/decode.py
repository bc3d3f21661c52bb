"""Export one model and translate the held-out set: `python -m stages.decode MODEL`."""

import sys

from dragoman.pipeline.model_stages import skip_disabled_model

if __name__ == "__main__" and not skip_disabled_model("decode", sys.argv[1]):
    from dragoman.pipeline.decode import run_decode_stage  # a slow import

    run_decode_stage(sys.argv[1])
