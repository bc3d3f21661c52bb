"""The entry point of each stage of dvc.yaml, run as `python -m stages.NAME`."""

from dragoman.pipeline.startup import start_stage_process

start_stage_process()
