"""Secrets are masked, and nothing else is. Every secret here is made up."""

import dataclasses
import json
import os
import shlex
from typing import NamedTuple

import pytest

from loadaudit.auditor.report.formats import FORMATS
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.report.secrets import Secrets
from loadaudit.auditor.testing.support import VerifyLoader
from tests.reports.samples import finding, loader, save

VALUE = "madeUp0madeUp1"
FILLER = "madeUp00" * 5
# Put together here, so that no scanner takes this file for a leak.
PRIVATE_KEY = "-----BEGIN RSA PRIVATE" + " KEY-----\n{}-----END RSA PRIVATE KEY-----"


def mask(text, *command, **environment):
    return Secrets(command, environment).mask(text)


@pytest.mark.parametrize(
    "template",
    [
        "postgresql+psycopg://lab:{}@db.invalid:5432/notes",
        "redis://:{}@cache.invalid",
        "simplecache::s3://lab:{}@bucket/shard.tar",
        "mongodb://a.invalid,mongodb://lab:{}@b.invalid",
        "cut short in mysql://lab:{}",
        "lab:{}@tcp(db.invalid:3306)/notes",
        "host=db.invalid password={} dbname=notes",
        "Server=db.invalid;Pwd={};Initial Catalog=notes",
        "DefaultEndpointsProtocol=https;AccountKey={};EndpointSuffix=invalid",
        "jdbc:mysql://db.invalid/notes?user=lab&password={}&ssl=true",
        "403 for url: https://store.invalid/a.tar?X-Amz-Expires=600&X-Amz-Signature={}",
        "Max retries exceeded with url: /a.tar?X-Goog-Credential={}&part=2 (Caused by timeout)",
        "https://store.invalid/a.tar?sv=2024&amp;sig={}",
        "https://store.invalid/go?to=a.tar%3FSignature%3D{}%26Expires%3D6",
        "https://store.invalid/a.tar?token={}",
        "https://hooks.slack.com/services/{}",
        "python train.py --hf-token {} --lr 3",
        "python train.py --api_key={} --lr 3",
        "python train.py logger.wandb.apiKey={} seed=3",
        "python train.py --pass {} --passes 3",
        "redis-cli -h cache.invalid -a {} llen jobs",
        "mysql -u lab -p{} notes",
        "curl -sS -u lab:{} https://store.invalid",
        "HF_TOKEN_WRITE={} python train.py",
        "env PGPASSWORD={} python train.py",
        "Command '['fetch', '--token', '{}', '--all']' failed",
        'login(token="{}", add=True)',
        'os.environ["AWS_SECRET_ACCESS_KEY"] = "{}"',
        'os.getenv("DB_PASS", "{}")',
        'password: str = "{}"',
        '{{"client_secret": "{}", "id": 3}}',
        '"{{\\"password\\": \\"{}\\"}}"',
        "aws_secret_access_key = {}",
        "  db_password: {}\n  epochs: 3",
        "Authorization: Basic {}",
        "{{'X-Api-Key': '{}'}}",
        "could not connect (password={}).",
        PRIVATE_KEY,
    ],
)
def test_only_the_secret_is_masked_and_masking_again_changes_nothing(template):
    masked = mask(template.format(VALUE))
    assert masked == template.format("***")
    assert mask(masked) == masked


@pytest.mark.parametrize("template", ["train.py --label-key image --key {}", "/a.tar?sortkey=name&key={}"])
def test_a_key_is_a_secret_only_if_it_looks_random(template):
    assert mask(template.format(FILLER)) == template.format("***")


@pytest.mark.parametrize("password", ["p@ss", "made/up", "made#up?", "made%40up", "made(up", "1234", "x"])
@pytest.mark.parametrize("template", ["at warehouse://lab:{}@db.invalid/notes.", "user=lab password={} port=5432"])
def test_a_password_may_hold_any_sign(template, password):
    assert mask(template.format(password)) == template.format("***")


@pytest.mark.parametrize(
    "prefix", ["hf_", "ghp_", "github_pat_", "glpat-", "sk-proj-", "xoxb-", "AIza", "ya29.", "eyJ", "npm_"]
)
@pytest.mark.parametrize("template", ["refused {} twice", "'line\\n{}'", "\x1b[1m{}\x1b[0m"])
def test_a_token_is_known_by_its_prefix(prefix, template):
    assert mask(template.format(prefix + FILLER)) == template.format("***")


@pytest.mark.parametrize("template", ["https://{}@git.invalid/a.git", "sent Bearer {}", "ACME_KEY={}"])
def test_a_random_value_is_masked_where_a_name_would_not_be(template):
    assert mask(template.format(FILLER)) == template.format("***")
    assert mask(template.format("somebody")) == template.format("somebody")


@pytest.mark.parametrize(
    "text",
    [
        "python train.py --max-tokens 512 --tokenizer gpt2 --num_tokens=100000000 --token-budget 20000000",
        "python train.py --eos_token '<|endoftext|>' --pad-token endoftext --token '<placeholder>'",
        "python train.py --image-key jpg --key input_ids --cache_key=0123456789abcdef0123 --sort-key length",
        "python train.py --password-file secrets/db.txt --credentials /etc/account.json --secret-name production",
        "python train.py --use-auth-token train.jsonl --no-password notes --password --verbose",
        "python train.py --forward-pass twice --pass 2 --hub_token=None --author somebody",
        "TOKENIZERS_PARALLELISM=false HF_HUB_DISABLE_IMPLICIT_TOKEN=1 PWD=/home/lab LABEL_KEY=fine_label",
        "SECRET_NAME=production HF_TOKEN_PATH=tokens/write EOS_TOKEN_TEXT=endoftext",
        "sorted(rows, key=len), max(rows, key=lambda row: row.tokens)",
        'tokenizer.pad_token = tokenizer.eos_token; eos_token="end_of_text"; token = "the"',
        'load(name, token=args.hf_token, password=password, api_key=os.environ["API_KEY"], auth=(user, word))',
        'password = getpass("Password: "); secret = read_secret()',
        'connect(f"postgres://{user}:{password}@{host}/notes", f"password={word}", "token=$HF_TOKEN")',
        'for name in ["HF_TOKEN", "WANDB_API_KEY"]:',
        "if token == 'something' or password is None:",
        "Unexpected token: identifier. Invalid password: authentication failed for a {length}-token sequence",
        "https://store.invalid:8443/a@2x.png?part=3&key=images/a.png and http://[::1]:80/a@b",
        "ssh://git@git.invalid/a.git hf://datasets/lab/notes@main abfs://box@account.invalid docker://ubuntu:latest",
        "hf_hub_download, rlhf_PreferenceDatasetLoaderV2, sk-learn-compatible-estimators, a Bearer authentication",
    ],
)
def test_what_is_no_secret_is_left_alone(text):
    command = shlex.split(text) if text.startswith("python") else []
    assert mask(text, *command) == text


@pytest.mark.parametrize(
    ("command", "environment"),
    [
        (["--db-password", VALUE], {}),
        ([f"hub.token={VALUE}"], {}),
        (["bash", "-c", f"python train.py --db postgres://lab:{VALUE}@db.invalid"], {}),
        ([], {"WANDB_API_KEY": VALUE}),
        ([], {"DATABASE_URL": f"postgres://lab:{VALUE}@db.invalid"}),
    ],
)
def test_a_secret_of_the_command_or_the_environment_is_masked_where_it_stands_bare(command, environment):
    assert mask(f"KeyError: '{VALUE}', and x{VALUE}x", *command, **environment) == "KeyError: '***', and x***x"
    assert mask(f"cut short in {VALUE[:10]}", *command, **environment) == "cut short in ***"


def test_a_known_value_is_masked_however_it_is_quoted():
    password = "made 'up\\ \"&"
    command = ["train", "--password", password]
    assert mask(shlex.join(command), *command) == "train --password '***'"
    assert mask(f"{password!r} made%20%27up%5C%20%22%26", *command) == "'***' ***"


def test_a_password_that_is_a_word_spares_longer_words_and_what_findings_are_matched_by():
    secrets = Secrets([], {"DB_PASSWORD": "stream", "OTHER_PASSWORD": "test"})
    report = Report(findings=[finding(path="stream/a.py", message="no stream for streaming in a test")])
    masked = secrets.mask_report(report).findings[0]
    assert masked == dataclasses.replace(report.findings[0], message="no *** for streaming in a test")


def test_every_string_of_a_report_is_masked_whatever_holds_it():
    class Pair(NamedTuple):
        first: str
        count: int

    @dataclasses.dataclass(frozen=True)
    class Part:
        pairs: tuple
        table: dict

    @dataclasses.dataclass
    class Wider(Report):
        part: Part | None = None

    def wider(value):
        part = Part((Pair(value, 1),), {value: [{value}]})
        return Wider(target=value, messages=[f"password={value}"], output=value, part=part)

    report = wider(VALUE)
    assert Secrets([], {}).mask_report(report) == wider("***")
    assert report == wider(VALUE)


@pytest.mark.parametrize("format_name", FORMATS)
def test_no_format_holds_a_secret(work, monkeypatch, format_name):
    monkeypatch.setenv("SERVICE_TOKEN", "madeUpInTheEnvironment")
    text = f"{VALUE} madeUpInTheEnvironment https://store.invalid/a?sig=madeUpSignature"
    report = Report(
        command="verify",
        target=f"python train.py --hf-token {VALUE}",
        findings=[finding(verdict="observed", message=text, source=text, evidence=[text], remedy=text)],
        loaders=[loader(next_step=text)],
        failure=text,
        messages=[text],
        output=text,
    )
    result = work.run("report", save(work, "run.json", report), "--format", format_name, "--output", "shown")
    saved = (work.folder / "shown").read_text()
    assert "store.invalid" in saved
    assert "madeUp" not in saved + result.output


def test_a_masked_source_line_keeps_its_caret_and_its_baseline(work):
    work.write("a.py", f"import torch\n\ndef install(fn):\n    password = '{VALUE}'; torch.load = fn\n")
    shown = work.run("check", "--output", "base.json").output.split("\n")
    source, carets = shown[1:3]
    assert f"password = '{'*' * len(VALUE)}'; torch.load" in source
    assert carets.index("^") == source.index("torch.load")
    assert VALUE not in (work.folder / "base.json").read_text()
    again = work.run("check", "--baseline", "base.json", "--format", "json")
    assert (again.exit_code, len(json.loads(again.stdout)["baselined"])) == (0, 1)


def test_refusals_and_usage_errors_hold_no_secret(work):
    url = f"postgres://lab:{VALUE}@db.invalid/notes"
    for arguments in (["report", url], ["verify", url, "train.py"]):
        result = work.run(*arguments)
        assert result.exit_code == 2
        assert "postgres://lab:***@db.invalid/notes" in result.output
        assert VALUE not in result.output


@pytest.mark.parametrize("ending", [b"\n", b"\r", b""])
def test_output_is_masked_where_a_read_ends_inside_a_secret(tmp_path, ending):
    before = b"\xff\n" + b"." * (2**16 - 20)
    (tmp_path / "output").write_bytes(before + f" --password {VALUE} then {VALUE}".encode() + ending)
    with (tmp_path / "output").open("rb") as pipe:
        assert b"".join(Secrets([], {}).mask_stream(pipe)) == before + b" --password *** then ***" + ending


def test_a_prompt_is_passed_on_though_its_line_never_ends():
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb", buffering=0) as run:
        run.write(b"Continue? ")
        assert next(Secrets([], {}).mask_stream(pipe)) == b"Continue? "


@pytest.mark.parametrize("piece", ["a", "://", "://a:", "a:", "token=", "token='", "pwd=/", "eyJ-", "?sig", "--key "])
def test_a_secret_is_found_after_a_long_hostile_line(piece):
    """A search that took quadratic time would not end."""
    assert mask(piece * 100_000 + f"\n--password {VALUE}").endswith("\n--password ***")


def test_the_output_of_a_run_is_masked_before_it_is_relayed_or_shortened(work):
    script = """
        import os, sys
        print("signing in with", sys.argv[2], os.environ["SERVICE_TOKEN"])
        sys.exit("https://store.invalid/a?sig=" + "madeUp00" * 2000)
    """
    work.write("train.py", script)
    command = ["python", "train.py", "--password", VALUE]
    outcome = work.verify("--show-output", "--", *command, SERVICE_TOKEN="madeUpInTheEnvironment")
    assert "| signing in with *** ***" in outcome.text
    assert "madeUp" not in outcome.text + json.dumps(outcome.report)


def test_the_fixture_fails_without_a_secret(work):
    source = f"""
        def make():
            raise OSError("no answer from postgres://lab:{VALUE}@db.invalid")
    """
    work.write("data.py", source)
    with pytest.raises(pytest.fail.Exception, match=r"lab:\*\*\*@db") as failure:
        VerifyLoader()("data.py:make")
    assert VALUE not in str(failure.value)
