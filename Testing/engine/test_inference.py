import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from medseg_attention.errors import Cancelled
from medseg_attention.inference import OnnxNetwork, open_network, predict
from medseg_attention.model import load_model

MODEL = load_model("liver")
STAGE = MODEL.stages[1]


def test_calls_that_fail_together_on_a_gpu_all_go_on_with_the_processor():
    network, together, replaced = OnnxNetwork(MODEL.weights(STAGE)), threading.Barrier(2), threading.Event()
    batch = np.zeros((1, STAGE.slices_in, 32, 32), np.float32)
    expected = network(batch)

    def out_of_memory(*_):
        if together.wait(10):
            replaced.wait(10)
        raise RuntimeError

    def call(_):
        try:
            return network(batch)
        finally:
            replaced.set()

    network._session = SimpleNamespace(run=out_of_memory, get_providers=lambda: ["CUDA", "CPU"])
    with ThreadPoolExecutor(2) as pool:
        for logits in pool.map(call, range(2)):
            np.testing.assert_array_equal(logits, expected)


def test_cancelling_leaves_the_remaining_slices_alone():
    network, calls = open_network(MODEL, STAGE), []

    def counted(batch):
        calls.append(len(batch))
        return network(batch)

    def cancel(fraction, step):
        if fraction:
            raise Cancelled

    with pytest.raises(Cancelled):
        predict(counted, STAGE, np.zeros((600, 96, 96), np.float32), cancel)
    assert 0 < sum(calls) < 300
