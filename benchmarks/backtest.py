"""Time `tickcast backtest` of 100 real price series of 2,000 beside statsforecast's AutoETS, each as a whole command.

python -m benchmarks.backtest DATA_DIRECTORY
"""

import sys
import tempfile
from pathlib import Path

from .processes import PEER_PYTHON, PEERS_DIRECTORY, TICKCAST, time_command
from .real_series import load_real_table


def main(data_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        file, warm_up_file = Path(temporary_directory, "prices.csv"), Path(temporary_directory, "small.csv")
        load_real_table(data_directory, "price", 100, 2000).write_csv(file)
        load_real_table(data_directory, "price", 1, 300).write_csv(warm_up_file)
        time_command(TICKCAST, "backtest", warm_up_file, "--kind", "price")  # compiles the kernels
        tickcast_seconds = time_command(TICKCAST, "backtest", file, "--kind", "price").cpu_seconds
        peer_seconds = time_command(PEER_PYTHON, PEERS_DIRECTORY / "auto_ets.py", file).cpu_seconds
    print(
        f"backtest, CPU seconds: tickcast {tickcast_seconds:.1f}, AutoETS {peer_seconds:.1f}, "
        f"ratio {peer_seconds / tickcast_seconds:.1f}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
