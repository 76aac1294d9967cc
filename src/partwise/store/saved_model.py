"""A model from a folder, which imports torch only for what the tuned engine can't do."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from partwise.backbones.cache import FeatureCache, cache_key
from partwise.backbones.tuned import runtime
from partwise.core.console import log
from partwise.inference.tuned_engine import Networks
from partwise.store.config import Config, fingerprint
from partwise.store.folder import GRAPHS, ModelFiles, blaming, stored_tensors
from partwise.store.graphs import GRAPH_VERSION, dump_graphs, parse_graphs
from partwise.store.scorecard import Scorecard

if TYPE_CHECKING:
    from partwise.core.processes import ProcessGroup
    from partwise.store.bundle import ModelBundle


@dataclass(frozen=True)
class SavedModel:
    """Without `processes`, it runs on the CPU in this process alone."""

    files: ModelFiles
    processes: "ProcessGroup | None" = None

    @property
    def config(self) -> Config:
        return self.files.config

    @property
    def scorecard(self) -> Scorecard:
        return self.files.scorecard

    @cached_property
    def bundle(self) -> "ModelBundle":
        from partwise.store.serialisation import unpack

        bundle = unpack(self.files)
        return bundle if self.processes is None else replace(bundle, processes=self.processes)

    @cached_property
    def ready_networks(self) -> Networks | None:
        """Those in the folder or, for a model that was saved without them, in the cache."""
        if not runtime.is_enabled():
            return None
        with blaming(self.files.folder):
            tensors = stored_tensors(self.files.contents)
        if networks := parse_graphs(self.files.contents.get(GRAPHS, b""), tensors):
            return networks
        return parse_graphs(FeatureCache.from_environment().get(self._cache_key) or b"", tensors)

    @cached_property
    def networks(self) -> Networks | None:
        """For the tuned engine. None if the model is left to torch."""
        if self.ready_networks or not runtime.is_enabled():
            return self.ready_networks
        log.info("Converting this model for OpenVINO, to make it run faster")
        if networks := self.bundle.networks:
            graphs = dump_graphs(networks, stored_tensors(self.files.contents))
            try:
                FeatureCache.from_environment().put(self._cache_key, graphs)
            except OSError as error:
                log.warning(
                    "The cache can't be written to (%s), so each run will convert this model "
                    "again. Set PARTWISE_CACHE to a folder that can.",
                    error.strerror,
                )
        return networks

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Compiled networks can't be pickled."""
        return SavedModel, (self.files, self.processes)

    @property
    def _cache_key(self) -> str:
        config = self.config
        computed = [self.files.digests, config.model_id, config.method, config.settings]
        return cache_key(GRAPH_VERSION, fingerprint([*computed, runtime.openvino.__version__]))
