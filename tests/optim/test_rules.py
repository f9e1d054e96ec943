import pytest
import torch

from qtorch_perceptron import samplers
from qtorch_perceptron.nn import Head, PooledHead, ThresholdHead, Voting
from qtorch_perceptron.optim import CounterRule, PaperRule


def one_neuron(**options):
    head = ThresholdHead(**options)
    head.build(64, 2, seed=0)
    head.layer.load_state_dict({"counters": torch.full((1, 64), 0.01)})
    return head


def pattern(agreeing):
    return torch.where(torch.arange(64) < agreeing, 1.0, -1.0)[None]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("agreeing", "label", "flips"),
    [(60, 1, (15, 0)), (40, 0, (0, 12)), (60, 0, (0, 0)), (40, 1, (0, 0))],
)
def test_paper_rule_flips_the_stated_share_on_a_mistake(agreeing, label, flips, sign):
    head = one_neuron(threshold=0.3)
    rule = PaperRule(head, lr_positive=0.25, lr_negative=0.5)
    rule.observe(sign * pattern(agreeing), torch.tensor([label]))
    rule.step()
    flipped = head.layer.weight[0] < 0
    assert (flipped[:agreeing].sum(), flipped[agreeing:].sum()) == flips


def test_paper_rule_names_the_head_it_needs():
    head = PooledHead()
    head.build(4, 2, seed=0)
    with pytest.raises(ValueError, match="fixed threshold"):
        PaperRule(head)


@pytest.mark.parametrize(
    "make_head", [lambda: PooledHead(3), lambda: ThresholdHead(threshold=0.25)]
)
def test_errors_descend_the_cross_entropy(make_head):
    head, labels = make_head(), torch.tensor([0, 1, 1, 0])
    head.build(16, 2, seed=0)
    amplitudes = torch.rand(4, head.layer.out_features, requires_grad=True)
    if isinstance(head, PooledHead):
        scores = (amplitudes * 4 * 0.5).view(4, 2, 3).logsumexp(2) / 0.5
    else:
        scores = torch.cat([torch.zeros(4, 1), (0.5 - amplitudes) * 4], dim=1)
    logits = 2 * (scores - 0.3 * torch.eye(2)[labels])
    torch.nn.functional.cross_entropy(logits, labels, reduction="sum").backward()
    errors = head.errors(amplitudes.detach(), labels, Voting(sharpness=2, margin=0.3))
    torch.testing.assert_close(errors, -amplitudes.grad / (2 * 4))
    by_default = Head.errors(head, amplitudes.detach(), labels, Voting(sharpness=2, margin=0.3))
    torch.testing.assert_close(by_default, errors)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_counter_rule_moves_the_readout_towards_the_label(sampled, sign):
    head, x = one_neuron(), sign * pattern(40)
    if sampled:
        head.layer.set_readout(sampler=samplers.aer(), shots=50)
    rule = CounterRule(head, flip_rate=0)
    with torch.no_grad():
        rule.observe(x, torch.tensor([1]))
        rule.step()
    assert torch.equal(head.layer.weight, pattern(40))
    assert not sampled or head.layer.readout.shots_used == 50
