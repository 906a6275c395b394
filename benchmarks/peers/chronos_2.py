"""Print Chronos-2's CPU microseconds per one-step forecast, for a batch [series, context]: chronos_2.py FILE.npy

The first run downloads the model from Hugging Face.
"""

import sys
import time

import numpy as np
import torch
from chronos import Chronos2Pipeline

ROUND_COUNT = 3

torch.set_num_threads(1)
pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
contexts = torch.tensor(np.load(sys.argv[1]), dtype=torch.float32)[:, None]  # each series is univariate
pipeline.predict(contexts[:1], prediction_length=1)  # warms up
round_seconds = []
for _ in range(ROUND_COUNT):
    start_time = time.process_time()
    pipeline.predict(contexts, prediction_length=1, batch_size=len(contexts))
    round_seconds.append(time.process_time() - start_time)
print(1e6 * np.median(round_seconds) / len(contexts))
