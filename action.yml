name: minitir
description: Find the faults in TVMScript, Relax and TileLang kernels, and annotate their lines.
branding:
  icon: check-square
  color: green

inputs:
  args:
    description: Paths and options for `minitir check`, quoted as in a shell.
    default: ""
  sarif-file:
    description: Also write the findings to this file, as SARIF.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false # The job's own Python stays as it is.

    # Inputs arrive as variables, so none is read as shell code. With -I, Python imports nothing from the checkout.
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        ARGS: ${{ inputs.args }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        home="$RUNNER_TEMP/minitir"
        "$PYTHON" -I -m venv --clear "$home"
        bin="$home/bin"
        [ -d "$bin" ] || bin="$home/Scripts"
        "$bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

        check() {
          "$bin/python" -I -X utf8 -c '
        import os, shlex, sys
        from minitir.cli import main
        sys.argv[1:] = ["check", *sys.argv[1:], *shlex.split(os.environ["ARGS"])]
        sys.exit(main())' "$@"
        }
        if [ -n "$SARIF_FILE" ]; then
          check --output-format sarif --exit-zero > "$SARIF_FILE" || echo "The SARIF file may be incomplete."
        fi
        check --output-format github
