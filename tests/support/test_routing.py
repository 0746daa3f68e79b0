from tegula.support.maths.routing import route

SQUARE = {(a, b): 1 for pair in ("ab", "bc", "cd", "da") for a, b in (pair, pair[::-1])}


def test_a_net_goes_round_an_edge_that_is_taken():
    trees, overfull = route(SQUARE, [("a", "b"), ("a", "b")])
    assert not overfull and sorted(map(len, trees)) == [1, 3]


def test_a_broadcast_uses_an_edge_once():
    (tree,), overfull = route(SQUARE, [("a", "bc")])
    assert not overfull and tree == [("a", "b"), ("b", "c")]


def test_too_many_nets_leave_an_edge_overfull():
    assert route(SQUARE, [("a", "c")] * 3).overfull
