name: loadaudit
description: Lint PyTorch data-loading code, optionally run a loader or a training command, and report the findings.

inputs:
  paths:
    description: Files and folders to lint, separated by spaces or lines.
    default: .
  verify:
    description: A loader to run, as FILE.py:NAME, and then any that evaluate. The job's `python` must have their dependencies.
    default: ""
  step:
    description: The training step for that loader, as FILE.py:NAME.
    default: ""
  command:
    description: A training command to verify, as a line for bash.
    default: ""
  resume:
    description: With `true`, that command is killed after a checkpoint and started again.
    default: "false"
  resume-with:
    description: The command for that second start, where it is another.
    default: ""
  allow-host:
    description: Servers at which the run may do anything, as HOST or HOST:PORT, separated by spaces or lines.
    default: ""
  baseline:
    description: A saved JSON report. Only new findings fail.
    default: ""
  compare:
    description: The loadaudit.json of an earlier run. The summary then says whether the model is fed something else.
    default: ""
  fail-on:
    description: The lowest level that fails the job, and codes or `data-changed` that fail it too.
    default: ""

outputs:
  reports:
    description: A folder that holds loadaudit.json, loadaudit.sarif and loadaudit.html.
    value: ${{ steps.audit.outputs.reports }}

runs:
  using: composite
  steps:
    - name: Install loadaudit
      shell: bash
      run: |
        python -m venv "$RUNNER_TEMP/loadaudit-env"
        "$RUNNER_TEMP/loadaudit-env/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    - name: Audit
      id: audit
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        VERIFY: ${{ inputs.verify }}
        STEP: ${{ inputs.step }}
        COMMAND: ${{ inputs.command }}
        RESUME: ${{ inputs.resume }}
        RESUME_WITH: ${{ inputs.resume-with }}
        ALLOW_HOST: ${{ inputs.allow-host }}
        BASELINE: ${{ inputs.baseline }}
        COMPARE: ${{ inputs.compare }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        loadaudit="$RUNNER_TEMP/loadaudit-env/bin/loadaudit"
        out=$(mktemp -d "$RUNNER_TEMP/loadaudit-XXXXXX")
        echo "reports=$out" >> "$GITHUB_OUTPUT"
        read -r -d '' -a paths <<< "$PATHS" || true
        read -r -d '' -a hosts <<< "$ALLOW_HOST" || true
        read -r -d '' -a factories <<< "$VERIFY" || true
        [ ! -e "${VERIFY%:*}" ] || factories=("$VERIFY")  # One, whose path may hold spaces.
        baseline=(${BASELINE:+--baseline "$BASELINE"})

        "$loadaudit" check "${baseline[@]}" --fail-on never --output "$out/run-check.json" -- "${paths[@]}"
        if [ -n "$VERIFY" ]; then
          "$loadaudit" verify "${factories[@]}" ${STEP:+--step "$STEP"} --python python "${baseline[@]}" \
            "${hosts[@]/#/--allow-host=}" --fail-on never --output "$out/run-verify.json"
        fi
        if [ -n "$COMMAND" ]; then
          restart=()
          [ "$RESUME" != true ] || restart=(--resume)
          quote="'\"'\"'"
          [ -z "$RESUME_WITH" ] || restart=(--resume-with "bash -c '${RESUME_WITH//\'/$quote}'")
          "$loadaudit" verify "${restart[@]}" "${baseline[@]}" "${hosts[@]/#/--allow-host=}" \
            --fail-on never --output "$out/run-command.json" -- bash -c "$COMMAND"
        fi

        report() { "$loadaudit" report "$out"/run-*.json ${COMPARE:+--compare "$COMPARE"} ${FAIL_ON:+--fail-on "$FAIL_ON"} "$@"; }
        for format in json sarif html; do
          report --format "$format" > "$out/loadaudit.$format" || [ $? -eq 1 ]
        done
        report --format markdown >> "$GITHUB_STEP_SUMMARY" || [ $? -eq 1 ]
        report --format github
