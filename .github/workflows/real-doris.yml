name: Real Doris
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
permissions:
  contents: read

jobs:
  scenarios:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        tag: [doris-all-in-one-2.1.0, all-in-one-4.1.3]
    env:
      DORIS_IMAGE: apache/doris:${{ matrix.tag }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      - name: Meet the checks of Doris's backend
        run: sudo sysctl -w vm.max_map_count=2000000 && sudo swapoff --all
      - run: make real-doris
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.tag }}
          path: .stack/runs
          include-hidden-files: true

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      COMPOSE_FILE: deploy/compose.yaml
    steps:
      - uses: actions/checkout@v5
      - run: docker compose up --build --wait
      - name: A new table reaches Doris
        run: |
          docker compose exec -T mysql mysql shop -e 'CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (7)'
          docker compose run --rm capture wait
          test "$(docker compose exec -T doris mysql -h127.0.0.1 -P9030 -uroot -Ne 'SELECT id FROM shop.t')" = 7
      - if: failure()
        run: docker compose logs --tail 200
