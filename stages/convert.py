"""Convert a pretrained model, and translate with it as it is: `python -m stages.convert`."""

from dragoman.pipeline.model_stages import skip_disabled_model

if __name__ == "__main__" and not skip_disabled_model("convert", "pretrained"):
    from dragoman.pipeline.convert import run_convert_stage  # a slow import

    run_convert_stage("pretrained")
