"""Reading a large table, against pandas when it is told the separator and the decimal mark."""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from shared import print_header, print_row

from qtorch_perceptron.data import FileDataModule

TABLES = {
    "Commas": (1_050_000, [0, 1, 2], {}),
    "Commas, and words as labels": (1_000_000, ["setosa", "versicolor", "virginica"], {}),
    "Semicolons and decimal commas": (210_000, [0, 1, 2], {"sep": ";", "decimal": ","}),
}


def cpu_seconds(call):
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))


def main():
    rng = np.random.default_rng(0)
    print_header("Table of 11 columns", "Size", "pandas", "Reading", "Reading and splitting")
    for name, (rows, labels, form) in TABLES.items():
        frame = pd.DataFrame(rng.normal(size=(rows, 10)).round(6)).add_prefix("x")
        frame["label"] = rng.choice(labels, rows)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            frame.to_csv(path, index=False, **form)
            pandas = cpu_seconds(partial(pd.read_csv, path, **form))
            reading = cpu_seconds(FileDataModule(path).read)
            splitting = cpu_seconds(lambda path=path: FileDataModule(path).setup())
            size = f"{path.stat().st_size / 1e6:.0f} MB"
        ratios = (f"{seconds / pandas:.1f}x" for seconds in (reading, splitting))
        print_row(name, size, f"{pandas:.2f} s", *ratios)


if __name__ == "__main__":
    main()
