from scoring.engine.batches import Batch
from scoring.results.statistics import Statistics


def measure(batch: Batch) -> Statistics:
    network = batch.setting.network
    ours = network.features(batch.exact, batch.values)
    found = network.distances(ours, batch.truth.shared(network.features)).view(batch.low.shape)
    return {"lpips": found if batch.setting.on_device else found.numpy()}
