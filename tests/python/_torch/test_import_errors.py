"""All that cannot be imported from a model is reported in one error, with the user's own lines."""

import json
import re

import pytest
from eager import assert_equal, on, torch

import tilewright as tw

nn, F = torch.nn, torch.nn.functional
X = torch.ones(3, 3)


def helper(x):
    return torch.linalg.inv(x)


def test_one_error_lists_everything_with_the_innermost_line():
    cell = {"torch": torch}
    exec(compile("\n\nnoisy = lambda x: torch.poisson(x)", "<cell 7>", "exec"), cell)

    def model(x):
        for _ in range(3):
            x = cell["noisy"](helper(x))
        order = x[0].stft(3, 1, center=False, return_complex=True, align_to_window=True).real[0]
        return x[x > 0].argmax() + order, x.to(torch.float8_e5m2fnuz)

    with pytest.raises(tw.AlgorithmError) as caught:
        tw.from_torch(model, (X,))
    first = model.__code__.co_firstlineno
    wanted = [
        rf"errors.py:{helper.__code__.co_firstlineno + 1}: linalg_inv \(aten.*\) is not supported",
        r"<cell 7>:3: poisson .* draws random numbers",
        rf"errors.py:{first + 3}: stft .* only with align_to_window=None",
        rf"errors.py:{first + 4}: .* has a size that depends on data",
        rf"errors.py:{first + 4}: to .* (torch.)?float8_e5m2fnuz",
        "until these 5 are changed",
    ]
    lines = str(caught.value).splitlines()
    assert len(lines) == len(wanted) and all(map(re.search, wanted, lines)), lines


def test_training_is_refused_with_what_to_call():
    class Forgotten(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.drop = nn.BatchNorm1d(3), nn.Dropout(0.1)

        def forward(self, x):
            x = self.norm(x)
            x = self.drop(x)
            return F.scaled_dot_product_attention(x, x, x, dropout_p=0.1 * self.training)

    model = Forgotten()
    with pytest.raises(tw.AlgorithmError) as caught:
        tw.from_torch(model, (X,))
    (line,) = str(caught.value).splitlines()
    assert "running statistics" in line and "model.eval()" in line
    assert model.norm.num_batches_tracked == 0
    tw.from_torch(model.eval(), (X,))


def test_a_branch_on_a_value_hides_nothing():
    def model(x):
        x = x.i0()
        x = helper(x) if x.sum() > 0 else x.digamma()
        while x.max().item() > 1:
            x = x.polygamma(1)
        x = x + x.numpy().sum()
        if x.isnan().any():
            raise ValueError
        return x.repeat(int(x[0, 0]), 1) + torch.poisson(x[0])

    with pytest.raises(tw.AlgorithmError) as caught:
        tw.from_torch(model, (X,))
    found = re.findall(r"errors.py:(\d+): (\w+)", str(caught.value))
    first = model.__code__.co_firstlineno
    assert {(int(line) - first, word) for line, word in found} == {
        (helper.__code__.co_firstlineno + 1 - first, "linalg_inv"),
        *[(1, "i0"), (2, "digamma"), (4, "polygamma"), (8, "poisson")],
        *((line, "Python") for line in (2, 3, 5, 6, 8)),
    }


def test_assertions_on_values_fail_the_call(import_target):
    def model(x, n):
        torch._assert_async((x > 0).all())
        torch._check(n.item() < 5)
        return torch.cond(n > 2, torch.sqrt, torch.neg, (x,))

    x, n = on(import_target, (4 * X, torch.tensor(3)))
    library = tw.build(tw.from_torch(model, (x, n)), target=import_target)
    for offset, arguments in ((1, (-x, n)), (2, (x, n + 2))):
        line = model.__code__.co_firstlineno + offset
        with pytest.raises(tw.ArgumentError, match=f"failed_assertion_at_.*_line_{line}"):
            library(*arguments)
    assert_equal(library(x, n), 2)
    assert_equal(library(x, n - 1), -4)


def branches_on_data(x):
    return x if x.sum() > 0 else -x


def has_a_bug(x):
    return x @ torch.ones(4)


def branches_in_the_graph(x):
    return torch.while_loop(lambda x: x.sum() > 0, lambda x: (x - 1,), (x,))


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (branches_on_data, "Python needs a tensor's value here.*torch.where"),
        (branches_in_the_graph, "an op that takes a function, .* not supported"),
        (has_a_bug, "the model failed while it was traced. RuntimeError"),
    ],
)
def test_a_model_that_cannot_be_traced_names_its_line(model, text, capsys):
    line = model.__code__.co_firstlineno + 1
    with pytest.raises(tw.AlgorithmError, match=f"errors.py:{line}: .*{text}"):
        tw.from_torch(model, (X,))
    assert "def forward" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((3, (X,)), "takes a module or a function, but got 3"),
        ((helper,), "needs example inputs"),
        ((helper, ([X.numpy()],)), r"argument x\[0\] is a ndarray"),
        ((lambda x: iter([x]), X), "result is a list_iterator"),
        (("model.pt2", (X,)), "has its own examples"),
    ],
)
def test_wrong_arguments_are_explained(arguments, text):
    with pytest.raises(tw.AlgorithmError, match=rf"errors.py:\d+: .*{text}"):
        tw.from_torch(*arguments)


@pytest.mark.parametrize("keyword", [{"kwargs": [X]}, {"name": 3}, {"tf32": "no"}])
def test_a_keyword_of_the_wrong_type_is_named(keyword):
    with pytest.raises(tw.SignatureError, match=rf"errors.py:\d+: {next(iter(keyword))} is "):
        tw.from_torch(torch.relu, (X,), **keyword)


def test_every_func_carries_the_users_line(tmp_path):
    def softly(x):
        return x.softmax(0)

    tw.from_torch(lambda x: softly(x), (X,)).save(tmp_path / "pipeline.json")
    saved = json.loads((tmp_path / "pipeline.json").read_text())
    places = [func["where"] for func in saved["definitions"]]
    assert saved["files"] == [__file__]
    assert {line for _, line in places} == {softly.__code__.co_firstlineno + 1}
