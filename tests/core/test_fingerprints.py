"""What a fingerprint covers. The tests of the cache of `order_effect` have the cases of a user's script."""

import operator
from functools import partial

import numpy as np
import torch

from permlab._core import errors
from permlab._core.fingerprints import fingerprint


def test_things_that_behave_differently_have_different_fingerprints():
    def things():
        torch.manual_seed(0)
        values = [0, 0.0, False, "0", b"0", None, (0,), [0], {0}, {0: 0}, np.zeros(1), np.zeros((1, 1)), torch.zeros(1)]
        values += [torch.zeros(1, dtype=torch.bfloat16), torch.eye(2).to_sparse(), torch.tensor(1j).conj()]
        functions = [min, max, np.sin, np.cos, np.argmax, np.argmin, "a".join, "b".join, partial(max, 1)]
        functions += [operator.itemgetter(0), operator.itemgetter(1), np.vectorize(lambda x: 0)]
        functions += [np.vectorize(lambda x: 1), torch.no_grad()(lambda: 0), torch.no_grad()(lambda: 1)]
        layers = [torch.nn.Linear(1, 1), torch.nn.Linear(1, 1), torch.nn.Dropout(0.1), torch.nn.Dropout(0.2)]
        return [fingerprint(each) for each in (*values, *functions, *layers, torch.nn.LazyLinear(1))]

    with torch.random.fork_rng():
        found = things()
        assert len(set(found)) == len(found) and found == things()


def test_a_hash_that_a_library_keeps_is_left_out_and_the_number_of_a_token_is_not():
    def layer(text, token):
        found = torch.nn.Identity()
        found._original_object_hash, found._pad_token_id = hash(text), token
        return fingerprint(found)

    assert layer("a", 50256) == layer("b", 50256) != layer("a", 50257)


def test_permlab_is_named_unless_it_is_followed(monkeypatch):
    def check(value):
        return errors.whole_number("value", value, 0, 1)

    named, followed = fingerprint(check), fingerprint(check, ["permlab"])
    monkeypatch.setattr(errors.whole_number, "__code__", errors.one_of.__code__)
    assert fingerprint(check) == named and fingerprint(check, ["permlab"]) != followed


def test_cycles_and_long_chains_are_read_to_their_end():
    def chain(last):
        end = link = [last]
        for _ in range(3000):
            link = [link]
        end.append(link)
        return link

    assert fingerprint(chain(0)) == fingerprint(chain(0)) != fingerprint(chain(1))


def test_a_graph_whose_nodes_hold_sets_of_each_other_is_read():
    class Node:
        def __init__(self, name):
            self.name = name

    def graph(names):
        nodes = set(map(Node, names))
        for node in nodes:
            node.neighbours = nodes - {node}
        return nodes

    assert fingerprint(graph("abcd")) == fingerprint(graph("dcba")) != fingerprint(graph("abce"))


def test_a_list_or_a_dictionary_that_is_changed_and_also_sent_is_no_log():
    def chat(instruction, model):
        history, settings = [instruction], {"model": model}

        def ask(text, extra):
            history.append(text)
            for name in extra:
                settings[name] = extra[name]
            return print(history, **settings)

        return ask

    assert len({fingerprint(chat(*each)) for each in ("aa", "ab", "ba")}) == 3
