"""Write the HTML report that compares the scored models."""

from dragoman.pipeline.report import run_report_stage

if __name__ == "__main__":
    run_report_stage()
