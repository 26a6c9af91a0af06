import tracemalloc

import numpy as np

from pleura.learning.samples import Pictures, Samples, Spool


def test_a_spool_holds_its_rows_on_disk_and_reads_only_a_batch():
    def scan(number):
        return np.full((4, 3, 64, 64), number, np.float16)

    spool = Spool(scan(0))
    tracemalloc.start()
    scans = [Pictures(spool, spool.append(scan(number))) for number in range(200)]
    fold = Samples.of_scans(scans, [{}] * 200, {})[np.arange(400, 800)]
    batch = fold.pictures.load(np.array([399, 0, 5]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.mean(axis=(1, 2, 3)).tolist() == [199, 100, 101]
    assert peak < 0.05 * 200 * scan(0).nbytes
