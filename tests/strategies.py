"""Hypothesis strategies for spaces and their codings."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

from gym_features.coders.layout import Layout

small = st.integers(1, 4)
shapes = st.sampled_from([(), (1,), (3,), (2, 2)])
finite_leaves = st.one_of(
    st.builds(spaces.Discrete, small, start=st.integers(-3, 3)),
    st.lists(small, min_size=1, max_size=3).map(spaces.MultiDiscrete),
    st.sampled_from([1, 3, [2, 2]]).map(spaces.MultiBinary),
)
bounds = st.sampled_from(
    [(0, 1), (-1e-6, 1e6), (2, 2), (0, np.inf), (-np.inf, 5), (-np.inf, np.inf)]
)
boxes = st.one_of(
    st.builds(
        lambda ends, shape, dtype: spaces.Box(*ends, shape, dtype),
        bounds,
        shapes,
        st.sampled_from([np.float32, np.float64]),
    ),
    shapes.map(lambda shape: spaces.Box(0, 255, shape, np.uint8)),
)


def composed(leaves):
    def combine(parts):
        lists = st.lists(parts, min_size=1, max_size=2)
        return lists.map(spaces.Tuple) | lists.map(
            lambda p: spaces.Dict(list(zip("za", p, strict=False)))
        )

    return st.recursive(leaves, combine, max_leaves=3).filter(lambda space: Layout(space).size <= 7)


finite_spaces = composed(finite_leaves)
any_spaces = composed(finite_leaves | boxes)
# (kind, space, settings)
codings = st.one_of(
    st.tuples(st.just("one-hot"), finite_spaces, st.just({})),
    *(
        st.tuples(st.just(kind), any_spaces, st.fixed_dictionaries({}, optional=settings))
        for kind, settings in {
            "tiles": {
                "tilings": small,
                "tiles": small,
                "hash_size": st.integers(8, 99),
                "dense": st.booleans(),
            },
            "coarse": {"fields": st.integers(1, 60), "shape": st.just("rectangle"), "seed": small},
            "aggregation": {"bins": small},
            "radial": {"centers": st.integers(1, 2), "normalize": st.booleans()},
            "fourier": {"order": st.integers(0, 2), "coupling": small},
            "polynomial": {"order": st.integers(0, 2), "coupling": small},
        }.items()
    ),
)
