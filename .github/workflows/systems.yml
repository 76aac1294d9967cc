# The tests on Linux, macOS and Windows. Start it by hand from the Actions tab, or set the
# repository variable TEST_ALL_SYSTEMS to true to run it on every push and pull request.
name: systems

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  test:
    if: github.event_name == 'workflow_dispatch' || vars.TEST_ALL_SYSTEMS == 'true'
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: python -m pip install --constraint constraints.txt --editable ".[dev]"
      - name: Train, save, replace and predict, as a user would
        run: |
          partwise demo
          partwise demo --digits --epochs 1 --force
          partwise predict partwise-demo/model partwise-demo/digits/test/4
      # A fork has no reference data, and CI=true would make the tests that need them fail.
      - run: CI=false python -m pytest --numprocesses 2 --dist loadfile
