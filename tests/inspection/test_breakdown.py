import pandas as pd
import pytest
from pytest import approx

from mdltree import (
    ID3Classifier,
    MDLTreeClassifier,
    MDLTreeError,
    QuinlanRivestClassifier,
    account,
    price_tree,
)
from tests.textbook import FIVE_LEAF_SPECIFICATION, WEATHER, fit_frame, make_random_table


def test_breakdown_text_lists_nodes_and_totals():
    lines = str(
        account(price_tree(FIVE_LEAF_SPECIFICATION, WEATHER, "play", structure="bit-per-node"))
    ).splitlines()
    assert [" ".join(lines[n].split()) for n in (1, 2, 9)] == [
        "0 all rows split on outlook 14 1.000 2.000 - - 3.000",
        "1 outlook is overcast yes 4 2.000 - - 1.585 3.585",
        "description length 13.000 5.170 - 5.585 23.755",
    ]


@pytest.mark.parametrize("method", [ID3Classifier, QuinlanRivestClassifier, MDLTreeClassifier])
@pytest.mark.parametrize("seed", range(5))
def test_breakdown_sums_to_the_description_length(method, seed):
    tree = fit_frame(method(), make_random_table(seed, 400))
    sums = pd.DataFrame(account(tree).records()).sum(numeric_only=True)
    assert sums.structure_bits + sums.attribute_bits + sums.threshold_bits == approx(tree.bits.model)
    assert (sums.data_bits, sums.total_bits) == approx((tree.bits.data, tree.bits.total))


def test_account_of_an_unfitted_estimator_raises():
    with pytest.raises(MDLTreeError, match=r"MDLTreeClassifier.* not fitted"):
        account(MDLTreeClassifier())
