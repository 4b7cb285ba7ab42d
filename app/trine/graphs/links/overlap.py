"""How much two nodes' neighbourhoods overlap. Training and serving both measure it here."""

from typing import Any

import numpy as np

from trine.graphs.structure import Groups
from trine.runtime.arrays import Array

OVERLAPS = 9
LARGEST_RELAY = 1000  # a path through a node with more neighbours says little, and costs much
CHUNK_ENTRIES = 4_000_000


class Adjacency:
    def __init__(self, neighbours: Groups) -> None:
        """neighbours: of an undirected graph, each node's with itself."""
        from scipy.sparse import csr_array  # slow to import

        count = len(neighbours.sizes)
        self.degrees = degrees = neighbours.sizes - 1
        members = neighbours.members[neighbours.members != neighbours.owners]
        starts = neighbours.starts - np.arange(count + 1)
        self._links = csr_array(
            (np.ones(len(members), np.float32), members, starts), (count, count)
        )
        relays = (np.maximum(degrees, 1) ** -0.5 * (degrees <= LARGEST_RELAY)).astype(np.float32)
        weights = np.repeat(relays, degrees) * relays[members]
        self._relayed = csr_array((weights, members.copy(), starts.copy()), (count, count))
        self._relayed.eliminate_zeros()
        self._two_hops = self._links @ np.diff(self._relayed.indptr).astype(np.float32)
        doubled = np.maximum(degrees, 2)
        self._shares = np.stack([doubled**0, 1 / np.log(doubled), 1 / doubled], 1, dtype=np.float32)

    def of(self, node: int) -> Array:
        return np.asarray(self._links.indices[slice(*self._links.indptr[node : node + 2])])

    def near(self, node: int) -> tuple[Array, Array]:
        """The nodes two hops away, and the weight of the paths to each."""
        reached = self._links[[node]] @ self._relayed
        return reached.indices, reached.data

    def overlaps(self, pairs: Array) -> Array:
        """[pairs, OVERLAPS] from [2, pairs]. The same for (i, j) as for (j, i)."""
        order = np.argsort(pairs[0], kind="stable")
        first, second = pairs[:, order]
        costs = self.degrees[first] + self.degrees[second]
        costs = costs + self._two_hops[first] * (np.diff(first, prepend=-1) != 0)
        cuts = np.flatnonzero(np.diff(np.cumsum(costs) // CHUNK_ENTRIES)) + 1
        values = np.empty((len(order), OVERLAPS), np.float32)
        for rows in np.split(np.arange(len(order)), cuts):
            values[order[rows]] = self._overlaps(first[rows], second[rows])
        return values

    def _overlaps(self, first: Array, second: Array) -> Array:
        """Common neighbours k as Σ 1, Σ 1/log d_k (Adamic-Adar) and Σ 1/d_k, paths i–k–l–j as
        Σ 1/√(d_k·d_l) (Kovács et al. 2019), and the two degrees."""
        sources, places = np.unique(first, return_inverse=True)
        own, others = self._links[sources], self._links[second]
        owners = np.repeat(places, self.degrees[second])

        def at_their_neighbours(rows: Any) -> Any:
            rows.sort_indices()
            width = rows.shape[1]
            keys = np.repeat(np.arange(len(sources)), np.diff(rows.indptr)) * width + rows.indices
            wanted = owners * width + others.indices
            found = keys.searchsorted(wanted)
            values = np.pad(rows.data, (0, 1))[found] * (np.append(keys, -1)[found] == wanted)
            return type(rows)((values, others.indices, others.indptr), others.shape)

        common, adamic_adar, allocation = (at_their_neighbours(own) @ self._shares).T
        paths = at_their_neighbours(own @ self._relayed).sum(axis=1)
        fewer, more = np.sort([self.degrees[first], self.degrees[second]], axis=0)
        jaccard = common / np.maximum(fewer + more - common, 1)
        counts = np.log1p([common, adamic_adar, np.sqrt(allocation), np.sqrt(paths), fewer, more])
        return np.column_stack([*counts, np.sqrt(jaccard), common > 0, paths > 0])
