import subprocess
import sys

DROPPED_NETWORKS = """
import gc
import numpy as np
from callprint.models.shipped import SHIPPED
from callprint.pipelines.frontend.blocks import load_gate
from callprint.pipelines.workers.batch import in_parallel

gc.disable()
for _ in range(3):
    gate = load_gate(SHIPPED)
    gate(np.zeros((100, 40), np.float32))
    gate.itself = gate
del gate
print(list(in_parallel(lambda item: (gc.collect(), item)[1], range(4), "")))
"""


def test_forked_workers_survive_networks_that_the_parent_has_yet_to_collect():
    ran = subprocess.run([sys.executable, "-c", DROPPED_NETWORKS], capture_output=True, text=True, timeout=60)
    assert ran.stdout == "[0, 1, 2, 3]\n", ran.stderr
