# Written by `nox-layers init --github`, which updates it until you edit it (408cc304).
# The jobs come from `nox -s matrix`. Make `verdict` the required check.
name: nox-layers

on:
  pull_request:
  merge_group:
  push:
    branches: ["main"]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

# A new push to a pull request cancels the run before it, and any approval with it.
# Other runs share no group, in which GitHub would drop all but the latest that waits.
concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash
    working-directory: "."

env:
  NOX_LAYERS_SOURCE: "."

jobs:
  plan:
    name: plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      jobs: ${{ steps.jobs.outputs.matrix }}
      paid: ${{ steps.paid.outputs.matrix || '{"include":[]}' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          # They would turn any traceback that a test prints into an annotation.
          add-problem-matchers: false
      - name: Install nox and nox-layers
        run: uv tool install --python '>=3.11' nox --with "${NOX_LAYERS_SOURCE:?set this repository variable}"
      - id: jobs
        name: List the jobs
        run: |
          matrix=$(nox -s matrix)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
      - id: paid
        name: List the paid jobs
        # GitHub gives no secrets to a fork's pull request, nor to Dependabot's.
        if: >-
          github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' ||
          (github.event.pull_request.head.repo.full_name == github.repository &&
          github.event.pull_request.user.login != 'dependabot[bot]')
        run: |
          matrix=$(nox -s matrix -- --paid)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  layers:
    name: ${{ matrix.name }}
    needs: plan
    if: fromJSON(needs.plan.outputs.jobs).include[0]
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    env:
      NOX_LAYERS_SESSION: ${{ matrix.session }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          # They would turn any traceback that a test prints into an annotation.
          add-problem-matchers: false
      - name: Install nox and nox-layers
        run: uv tool install --python '>=3.11' nox --with "${NOX_LAYERS_SOURCE:?set this repository variable}"
      - name: Install system packages
        if: matrix.needs.apt[0]
        env:
          PACKAGES: ${{ join(matrix.needs.apt, ' ') }}
        run: sudo apt-get update -q && echo "$PACKAGES" | xargs sudo apt-get install -qy --
      - name: Install Python
        if: matrix.python
        env:
          VERSION: ${{ matrix.python }}
        run: uv python install "$VERSION"
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .nox/*
            !.nox/layers
          key: nox/${{ matrix.cache }}/${{ hashFiles('**/pyproject.toml', '**/*.lock', '**/*requirements*.txt', '**/.python-version') }}
          restore-keys: nox/${{ matrix.cache }}/
      - name: Install what the layer needs
        # The run below fails, with evidence, on whatever is still missing.
        continue-on-error: true
        run: nox -s bootstrap -- "$NOX_LAYERS_SESSION"
      - name: Run the layer
        env:
          NOX_LAYERS_STRICT: "1"
          NOX_LAYERS_ARGS: ${{ join(matrix.args, fromJSON('"\n"')) }}
        run: |
          set -f
          IFS=$'\n'
          # shellcheck disable=SC2086
          nox -s "$NOX_LAYERS_SESSION" -- $NOX_LAYERS_ARGS
      - id: report
        name: Drop what a killed run could not scrub
        if: ${{ !cancelled() }}
        run: nox -s report
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() && steps.report.outcome == 'success' }}
        with:
          name: evidence-${{ matrix.id }}
          # The frames of traces and video cannot be scrubbed, so a job with secrets keeps them back.
          path: |
            .nox/layers/report.json
            .nox/layers/runs
            ${{ matrix.needs.env[0] && '!.nox/layers/**/*.zip' || '' }}
            ${{ matrix.needs.env[0] && '!.nox/layers/**/*.webm' || '' }}
          include-hidden-files: true
          overwrite: true
          retention-days: 14

  approval:
    name: approval
    needs: plan
    if: github.event_name == 'pull_request' && fromJSON(needs.plan.outputs.paid).include[0]
    environment: paid-layers
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: read # To read this run's approvals.
    steps:
      # GitHub creates an environment that does not exist, with no reviewers, and lets the job through.
      - name: Check that somebody approved
        working-directory: .
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          approved=$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/approvals" --jq 'any(.state == "approved")')
          if [ "$approved" != true ]; then
            echo "::error::Nobody approved the paid layers: add required reviewers under Settings, Environments, paid-layers."
            exit 1
          fi

  paid:
    name: ${{ matrix.name }}
    needs: [plan, approval]
    if: >-
      !cancelled() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.paid).include[0] &&
      (github.event_name != 'pull_request' || needs.approval.result == 'success')
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.paid) }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    env:
      NOX_LAYERS_SESSION: ${{ matrix.session }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          # They would turn any traceback that a test prints into an annotation.
          add-problem-matchers: false
      - name: Install nox and nox-layers
        run: uv tool install --python '>=3.11' nox --with "${NOX_LAYERS_SOURCE:?set this repository variable}"
      - name: Install system packages
        if: matrix.needs.apt[0]
        env:
          PACKAGES: ${{ join(matrix.needs.apt, ' ') }}
        run: sudo apt-get update -q && echo "$PACKAGES" | xargs sudo apt-get install -qy --
      - name: Install Python
        if: matrix.python
        env:
          VERSION: ${{ matrix.python }}
        run: uv python install "$VERSION"
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            .nox/*
            !.nox/layers
          key: nox/${{ matrix.cache }}/${{ hashFiles('**/pyproject.toml', '**/*.lock', '**/*requirements*.txt', '**/.python-version') }}
          restore-keys: nox/${{ matrix.cache }}/
      - name: Install what the layer needs
        # The run below fails, with evidence, on whatever is still missing.
        continue-on-error: true
        run: nox -s bootstrap -- "$NOX_LAYERS_SESSION"
      - name: Run the layer
        env:
          NOX_LAYERS_STRICT: "1"
          NOX_LAYERS_ARGS: ${{ join(matrix.args, fromJSON('"\n"')) }}
        run: |
          set -f
          IFS=$'\n'
          # shellcheck disable=SC2086
          nox -s "$NOX_LAYERS_SESSION" -- $NOX_LAYERS_ARGS
      - id: report
        name: Drop what a killed run could not scrub
        if: ${{ !cancelled() }}
        run: nox -s report
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() && steps.report.outcome == 'success' }}
        with:
          name: evidence-${{ matrix.id }}
          # The frames of traces and video cannot be scrubbed, so a job with secrets keeps them back.
          path: |
            .nox/layers/report.json
            .nox/layers/runs
            ${{ matrix.needs.env[0] && '!.nox/layers/**/*.zip' || '' }}
            ${{ matrix.needs.env[0] && '!.nox/layers/**/*.webm' || '' }}
          include-hidden-files: true
          overwrite: true
          retention-days: 14

  verdict:
    name: verdict
    needs: [plan, layers, approval, paid]
    # A required check that is skipped counts as passed.
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          # They would turn any traceback that a test prints into an annotation.
          add-problem-matchers: false
      - name: Install nox and nox-layers
        run: uv tool install --python '>=3.11' nox --with "${NOX_LAYERS_SOURCE:?set this repository variable}"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: evidence-*
          path: ${{ runner.temp }}/evidence
      - name: Merge the jobs' results
        env:
          PAID: ${{ needs.plan.result == 'success' && fromJSON(needs.plan.outputs.paid).include[0] && '--paid' || '' }}
        run: nox -s report -- --merge "$RUNNER_TEMP/evidence" ${PAID:+"$PAID"}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            .nox/layers/report.*
            .nox/layers/junit.xml
            .nox/layers/runs/**/whole
          include-hidden-files: true
          overwrite: true
      - name: Fail with any job that failed outside its layer
        if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: exit 1
