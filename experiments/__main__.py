"""Run every experiment and benchmark sequentially, each in its own process."""

import pkgutil
import subprocess
import sys
from functools import partial

import experiments
from experiments.harness import build_parser, time_call

build_parser(__doc__).parse_args()
names = [module.name for module in pkgutil.iter_modules(experiments.__path__)]
command, failed = [sys.executable, "-m"], []
for name in sorted(set(names) - {"__main__", "harness", "posterior_runner"}):
    print(f"\n=== {name}", flush=True)
    seconds, process = time_call(
        partial(subprocess.run, [*command, f"experiments.{name}", *sys.argv[1:]])
    )
    print(f"({seconds:.0f} s)", flush=True)
    if process.returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
