"""Methods and rates as text."""

import dataclasses
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import talweg as tw
from fuzz import methods as fuzz
from talweg.rules.methods import RULES, as_rule, method_text, parse_rate
from talweg.rules.schedules import cosine, cyclical, inverse, step, warmup


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("adamax", tw.AdaMax()),
        (" AdaMax ", tw.AdaMax()),
        ("rms-prop", tw.RMSProp()),
        ("adam:", tw.Adam()),
        ("adamax:lr=0.02,beta1=0.8,beta2=0.99", tw.AdaMax(0.02, 0.8, 0.99)),
        ("Adam : lr = .1 , eps = 1E−6,", tw.Adam(0.1, eps=1e-6)),
        ("adam:\xa0lr=0.1,\nbeta1=0.5", tw.Adam(0.1, 0.5)),
        ("Adam(lr=0.1, amsgrad=True)", tw.Adam(0.1, amsgrad=True)),
        (
            "adam:β₁=0.5,beta_2=0.9,weight-decay=0.1",
            tw.Adam(beta1=0.5, beta2=0.9, weight_decay=0.1),
        ),
        ("adam:amsgrad=1,bias_correction=false", tw.Adam(amsgrad=True, bias_correction=False)),
        ("adam:lr=1/8,eps=10^-6,beta1=5×10⁻¹", tw.Adam(0.125, 0.5, eps=1e-6)),
        ("gd:lr=cosine(2*10**(-3),10³)", tw.GD(cosine(0.002, 1000))),
        ("adam:lr=auto", tw.Adam("auto")),
        ("nesterov:lookahead=none", tw.Nesterov()),
        ("gd:lr=inverse(0.1,decay=0.2)", tw.GD(inverse(0.1, 0.2))),
        (
            "gd:lr=warmup(cosine(1,100),steps=5),maximize=true",
            tw.GD(warmup(cosine(1, 100), 5), maximize=True),
        ),
    ],
)
def test_a_method_is_read(text, rule):
    assert as_rule(text) == rule


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("adamx", "did you mean adamax?"),
        ("sgd", "did you mean gd?"),
        ("", "choose from gd, momentum"),
        ("adam,lr=0.1", "adam:lr=0.1"),
        ("adam:0.1", "needs a name"),
        ("adam:lr=0,1", "decimals need a point"),
        ("adam:lr=0,01", "decimals need a point"),
        ("adam:lr=0.1 beta1=0.5", "write it as"),
        ("adam:beta=0.5", "choose from lr, beta1"),
        ("adam:betas=(0.8,0.9)", "takes one number"),
        ("adam:lr=1/0", "write it as"),
        ("gd:lr=cosine(1,2³)", "write it as"),
        ("gd:lr=10^-2.5", "write it as"),
        ("adam:lr=1,lr=2", "twice"),
        ("adam:beta1=1.2", "beta1 must be in [0, 1), got 1.2"),
        ("adam:lr=-1", "at least 0"),
        ("adam:lr=1e999", "finite"),
        ("adam:lr=" + "9" * 400, "finite"),
        ("adam:lr=true", "must be a number"),
        ("adam:beta1=none", "must be a number"),
        ("adam:beta1=inverse(1,1)", "must be a number"),
        ("adam:amsgrad=0.5", "True or False"),
        ("nesterov:lookahead=auto", "must be a number"),
        ("adam:lr=0.1 # ,beta1=0.5", "write it as"),
        ("adam:lr=0.1)#,beta1=0.5", "write it as"),
        ("adam:**1", "write it as"),
        ("gd:lr=invers(1,1)", "did you mean inverse?"),
        ("gd:lr=inverse(0.1)", "inverse(lr, decay)"),
        ("gd:lr=inverse(0,1,0,2)", "inverse(lr, decay)"),
        ("gd:lr=inverse(1,lr=2)", "inverse(lr, decay)"),
        ("gd:lr=step(1,0.5,0)", "every must be"),
        ("gd:lr=warmup(auto,5)", "must be a number"),
        ("gd:lr=__import__('os').getcwd()", "write it as"),
        ("gd:lr=9**9**9", "write it as"),
        ("gd:lr=" + "(" * 240 + "1" + ")" * 240, "write it as"),
        ("gd:" + " " * 500, "500 characters"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_method_says_what_to_type(text, advice):
    with pytest.raises((ValueError, TypeError), match=re.escape(advice)):
        as_rule(text)


def test_a_rate_applies_only_to_methods_that_set_none():
    assert as_rule("adam", 0.5) == as_rule(tw.Adam, 0.5) == tw.Adam(0.5)
    assert as_rule("adam:lr=0.1", 0.5) == as_rule(tw.Adam(0.1), 0.5) == tw.Adam(0.1)
    with pytest.raises(TypeError, match="a method is a rule"):
        as_rule(3)


def test_a_rate_is_a_number_a_schedule_or_auto():
    texts = ["1e-3", " 1 ", "Auto", "step(0.1, 0.5, every=10)"]
    assert list(map(parse_rate, texts)) == [0.001, 1, "auto", step(0.1, 0.5, 10)]


@pytest.mark.parametrize("text", ["", "0,1", "-0.1", "nan", "fast", "lr=0.1", "true", "none"])
def test_a_bad_rate_is_refused(text):
    with pytest.raises((ValueError, TypeError), match=r"rate|lr|0\.1"):
        parse_rate(text)


@pytest.mark.parametrize("kind", RULES.values())
def test_every_setting_of_every_rule_is_written_and_read_back(kind):
    for field in dataclasses.fields(kind):
        value = not field.default if isinstance(field.default, bool) else 1 / 3
        rule = kind(**{"lr": warmup(cyclical(1e-7, 0.1, 8), 3), field.name: value})
        assert as_rule(method_text(rule)) == rule


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(fuzz.PIECES) | st.characters(), max_size=10).map("".join))
def test_any_text_gives_a_rule_or_a_clear_error(text):
    fuzz.check(text)
