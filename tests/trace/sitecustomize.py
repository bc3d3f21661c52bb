"""Python imports this at startup. In a stage, it records the modules, params and files used."""

import atexit
import json
import os
import sys
from pathlib import Path


def start_trace(command):
    sys.path.insert(0, str(Path.cwd()))  # `python -m` does this only after this module has run
    import pandas
    import pyarrow.parquet
    import safetensors.numpy

    from dragoman.pipeline import runner, startup

    startup.FORKED_MODULES.clear()  # the hooks below exist only in this process
    param_keys, opened_paths = set(), set()

    def trace_first_argument(function, arguments):
        def wrapper(argument, *args, **kwargs):
            if isinstance(argument, str | Path):
                arguments.add(str(argument))
            return function(argument, *args, **kwargs)

        return wrapper

    def record_open_event(event, arguments):
        if event == "open" and isinstance(arguments[0], str | Path):
            opened_paths.add(str(arguments[0]))

    def refresh_untraced(model_names, refresh=runner.refresh_code_record):
        """Comparing the source checksum opens every file of the library."""
        previous_paths = set(opened_paths)
        refresh(model_names)
        opened_paths.intersection_update(previous_paths)

    def save_trace():
        trace = {
            "modules": [
                module.__file__
                for name, module in list(sys.modules.items())
                if name.partition(".")[0] in ("dragoman", "stages")
            ],
            "packages": sorted({name.partition(".")[0] for name in list(sys.modules)}),
            "params": sorted(param_keys),
            "opened": sorted(map(os.path.abspath, list(opened_paths))),
        }
        Path(os.environ["TRACE_DIRECTORY"], f"{command}.json").write_text(json.dumps(trace))

    runner.get_param = trace_first_argument(runner.get_param, param_keys)
    runner.refresh_code_record = refresh_untraced
    # These open files in native code, without an audit event.
    for module, name in (
        (pandas, "read_parquet"),
        (pyarrow.parquet, "ParquetFile"),
        (safetensors, "safe_open"),
        (safetensors.numpy, "load_file"),
    ):
        setattr(module, name, trace_first_argument(getattr(module, name), opened_paths))
    sys.addaudithook(record_open_event)
    atexit.register(save_trace)


if len(sys.orig_argv) > 2 and sys.orig_argv[2].startswith("stages."):
    start_trace(" ".join(sys.orig_argv[2:]))
