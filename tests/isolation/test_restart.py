"""In every view, a rehearsal's second command starts on the first one's files, and the real ones stay as they are."""

from tests.isolation.support import BROKER, FENCE, OVERLAY, exhaustive, modes, slow

TRAINING = """
    import os, shutil, torch
    torch.manual_seed(0)
    rows, model = torch.randn(80, 4), torch.nn.Linear(4, 1)
    if os.path.exists("out/latest"):
        model.load_state_dict(torch.load("out/latest/weights.pt"))
    for epoch in range(3):
        for step, batch in enumerate(torch.utils.data.DataLoader(rows, 4, shuffle=True, num_workers=1), start=1):
            model(batch).sum().backward()
            with torch.no_grad():
                model.weight -= model.weight.grad / 100
            if step == 5 and not os.path.exists("out/latest"):
                os.makedirs("out/partial")
                torch.save(model.state_dict(), "out/partial/weights.pt")
                os.rename("out/partial", "out/latest")
                shutil.rmtree("out/older")
    """


@modes(*slow(OVERLAY, FENCE), *exhaustive(BROKER))
def test_a_restart(machine):
    machine.write("train.py", TRAINING)
    machine.write("out/older/weights.pt")
    outcome = machine.verify("--resume", "--", "python", "train.py")
    assert outcome.code == 1, outcome.text
    assert outcome.report["loaders"][0]["restart"] == {"step": 5, "repeated": 20, "missing": 0}, outcome.text
