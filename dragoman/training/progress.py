"""The progress display: a bar on a terminal, and log lines elsewhere."""

import time
from datetime import timedelta
from typing import Self

from rich.progress import Progress

LOG_INTERVAL_SECONDS = 30


class ProgressDisplay:
    def __init__(self, model_name: str) -> None:
        self.model_name, self.loss_text, self.chrf_text = model_name, "", ""
        self.progress_bar = Progress(refresh_per_second=1, speed_estimate_period=120)
        self.task_id = self.progress_bar.add_task(model_name, total=None)
        self.is_terminal = self.progress_bar.console.is_terminal
        self.start_step: int | None = None
        self.start_time = self.last_log_time = time.monotonic()

    def __enter__(self) -> Self:
        if self.is_terminal:
            self.progress_bar.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self.is_terminal:
            self.progress_bar.stop()

    def on_step_end(self, step: int, total_steps: int) -> None:
        now = time.monotonic()
        if self.start_step is None:
            self.start_step, self.start_time = step, now
            self.progress_bar.reset(self.task_id, total=total_steps, completed=step)
        elif self.is_terminal:
            description = f"{self.model_name}{self.loss_text}{self.chrf_text}"
            self.progress_bar.update(self.task_id, completed=step, description=description)
        elif now - self.last_log_time > LOG_INTERVAL_SECONDS:
            seconds_per_step = (now - self.start_time) / (step - self.start_step)
            remaining = timedelta(seconds=round(seconds_per_step * (total_steps - step)))
            status = (
                f"step {step} of {total_steps}{self.loss_text}{self.chrf_text}, {remaining} left"
            )
            print(f"{self.model_name}: {status}", flush=True)
            self.last_log_time = now

    def on_metrics(self, step: int, metrics: dict[str, float]) -> None:
        if "batch_loss" in metrics:
            self.loss_text = f", loss {metrics['batch_loss']:.3f}"
        elif "validation_chrf" in metrics:
            self.chrf_text = f", validation chrF {metrics['validation_chrf']:.1f}"
        else:
            fields = (f"{name.replace('_', ' ')} {value:.4g}" for name, value in metrics.items())
            print(f"{self.model_name}: {', '.join(fields)}", flush=True)
