"""One replaced row moves each statistic no further than the noise is scaled for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fedmethods.discovery.layout import Layout, Scale
from fedmethods.privacy.moments import MomentsMechanism, recover_moments
from fedmethods.privacy.regrets import REGRET_BOUND, RegretsMechanism

EXTREMES = [np.nan, 0.0, 1e-300, 5.0, -40.0, 1e9, 1e308, -1e308, np.inf, -np.inf]


def mechanism(levels, rows, epsilon=1.0, center=0.0, spread=1.0):
    scale = Scale(np.full(len(levels), center), np.full(len(levels), spread))
    return MomentsMechanism(Layout(levels), scale, rows, epsilon, 1e-6)


def wild_row(levels, rng):
    return [rng.choice([np.nan, *range(count)] if count else EXTREMES) for count in levels]


@pytest.mark.parametrize("seed", range(20))
def test_no_pair_of_neighbours_exceeds_the_sensitivity(seed):
    rng = np.random.default_rng(seed)
    levels = tuple(rng.choice([0, 0, 2, 30], size=rng.integers(2, 6)).tolist())
    moments = mechanism(
        levels, 30, 10 ** rng.uniform(-1, 4), rng.normal(), 10 ** rng.uniform(-9, 3)
    )
    rows = np.array([wild_row(levels, rng) for _ in range(30)])
    statistic = moments.statistic(rows)

    for _ in range(50):
        neighbour = rows.copy()
        neighbour[rng.integers(30)] = wild_row(levels, rng)

        assert np.linalg.norm(moments.statistic(neighbour) - statistic) <= moments.sensitivity


def test_the_worst_pair_of_neighbours_reaches_the_sensitivity():
    moments = mechanism((0, 0, 0), rows=1)
    # With their leading 1 these two rows are orthogonal, once they are shrunk into the ball.
    cosine = -1 / moments.squared_radius
    first, second = 1e4 * np.array([[[1, 0, 0]], [[cosine, np.sqrt(1 - cosine**2), 0]]])

    distance = np.linalg.norm(moments.statistic(first) - moments.statistic(second))

    assert distance == pytest.approx(moments.sensitivity)
    assert distance <= moments.sensitivity


def test_without_noise_or_far_rows_the_moments_are_numpys():
    rng = np.random.default_rng(0)
    numbers, ward = rng.uniform(40, 60, size=(500, 2)), rng.integers(3, size=500)
    moments = mechanism((0, 0, 3), 500, epsilon=1e9, center=50.0, spread=10.0)

    [found] = recover_moments([moments], [moments.statistic(np.column_stack([numbers, ward]))])

    columns = np.column_stack([numbers, ward == 1, ward == 2])
    assert_allclose(found.means, columns.mean(axis=0))
    assert_allclose(found.covariance, np.cov(columns.T), atol=1e-9)
    assert found.effective_rows == pytest.approx(500, rel=1e-3)


def test_a_release_carries_the_stated_noise_on_every_entry():
    moments = mechanism((0,) * 60, rows=10)
    rows = np.random.default_rng(0).normal(size=(10, 60))

    added = moments.release(rows) - moments.statistic(rows)

    # Over 1,891 entries the deviation's standard error is 1.6%.
    assert added.std() == pytest.approx(moments.deviation, rel=0.1)
    assert added.all()


def test_the_effective_rows_predict_the_scatter_of_a_noisy_correlation():
    rng = np.random.default_rng(0)
    moments, correlations, worth = mechanism((0, 0, 0), 2000, epsilon=0.3), [], []
    for _ in range(400):
        statistic = moments.statistic(rng.normal(size=(2000, 3)))
        noisy = statistic + rng.normal(0, moments.deviation, len(statistic))
        [found] = recover_moments([moments], [noisy])
        correlations.append(found.covariance[0, 1] / np.sqrt(np.diag(found.covariance)[:2].prod()))
        worth.append(found.effective_rows)

    assert np.median(worth) < 2000 / 3
    assert np.std(correlations) == pytest.approx(np.median(worth) ** -0.5, rel=0.15)


def test_a_regret_is_bounded_whatever_it_was():
    clipped = RegretsMechanism(2, 1.0).statistic(np.array(EXTREMES))

    assert ((clipped >= 0) & (clipped <= REGRET_BOUND)).all()


def test_without_noise_a_sites_mask_is_read_from_its_losses():
    regrets = RegretsMechanism(variables=3, epsilon=1e9)
    collider = np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]], dtype=bool)

    def masked_regrets(families):
        return np.array([50.0 * (j == 2) * (2 - mask.bit_count()) for j, mask in families])

    tables = regrets.recover_tables([regrets.statistic(regrets.losses(masked_regrets))])

    assert_array_equal(tables.masks[0].graph, collider)
    assert_allclose(tables.regrets([(2, 0), (2, 1), (2, 3)])[:, 0] / REGRET_BOUND, [2, 1, 0])


@pytest.mark.parametrize("sites", [1, 3, 30])
def test_noise_alone_seldom_puts_in_an_arrow(sites):
    regrets, rng = RegretsMechanism(variables=8, epsilon=1.0), np.random.default_rng(0)

    def false_arrows():
        tables = regrets.recover_tables(rng.laplace(0, regrets.scale, (sites, regrets.length)))
        return np.any([mask.graph for mask in tables.masks], axis=0).sum()

    assert np.mean([false_arrows() for _ in range(100)]) < 0.75
