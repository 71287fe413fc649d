PROFILE ?= release
SECONDS_EACH ?= 60
ROWS ?= 1000000
WORKLOAD ?= tests/bench/orders.sql
SEED ?= 1
RUNS ?= 25
FILE ?= tests/scenarios
SERVERS ?= mysql-5.7 mysql-8.0 mysql-8.4 mysql-9 mariadb-10.11 mariadb-11.8
DIST_PROFILE ?= release
CARGO_TARGET_DIR ?= target
# The release that the stand-in for Doris behaves as: 2.1 or 4.x.
export DORIS_PROFILE ?= 4.x
# The commit of the latest release.
RELEASED ?= a4eec77

HARNESS = $(CARGO_TARGET_DIR)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))/lockstep-harness
SCRIPTS = .ci/run deploy/dist deploy/real-doris tests/parsers/run tests/upgrade/build $(addprefix deploy/stack/,background chromium install kafka mysql peer pt-online-schema-change tether unpack)

.PHONY: help docs demo up down scenario matrix sources fuzz chaos parsers scale bench bench-wide test lint build install
.PHONY: profiles writers real-doris helm-test interop install-test upgrade-test dist

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: build ## Watch rows and an ALTER reach Doris. Real Doris: DORIS_QUERY_ADDR=host:9030 DORIS_HTTP_ADDR=host:8030
	@$(HARNESS) demo

up: build ## Leave the demo's stack and pipeline running. Takes the same variables, and DORIS_USER and DORIS_PASSWORD
	@deploy/stack/background start $(HARNESS)

down: ## Stop what `make up` started
	@deploy/stack/background stop

scenario: build ## Run SQL scripts through the pipeline and compare both sides: FILE="files or folders"
	@$(HARNESS) scenario $(FILE)

profiles: override PROFILE = dev
profiles: build ## Run the scenarios with the stand-in as Doris 2.1 and as 4.x. Other commands take one: DORIS_PROFILE=2.1
	for profile in 2.1 4.x; do DORIS_PROFILE=$$profile $(HARNESS) scenario $(FILE) || exit; done

matrix: FILE = tests/scenarios tests/matrix
matrix: build ## Run the scenarios on every supported server, or on some: SERVERS="mysql-5.7 mariadb-10.11"
	@deploy/stack/install $(SERVERS)
	@$(HARNESS) matrix $(FILE) --servers $(SERVERS)

sources: override PROFILE = dev
sources: build ## Test restarts, failover and the DDL tracker on the same SERVERS
	@deploy/stack/install $(SERVERS)
	for server in $(SERVERS); do \
	    case $$server in mariadb-*) own=--include-ignored ;; *) own= ;; esac; \
	    LOCKSTEP_TEST_SERVER=$$server $(HARNESS) with-stack -- \
	        cargo test --workspace --test end_to_end --test ddl -- sources:: oracle start_modes:: $$own || exit; \
	done

fuzz: build ## Run random settings, DDL and DML, and check what Doris holds: SEED=1 RUNS=25 PARTS="settings grammar unlogged"
	@$(HARNESS) fuzz --seed $(SEED) --runs $(RUNS) $(PARTS)

parsers: ## Run cargo-fuzz on the DDL parser, the row decoder and the envelope reader: SECONDS_EACH=60
	@deploy/stack/install cargo-fuzz
	@tests/parsers/run $(SECONDS_EACH)

scale: build ## Check memory under a 2 GB transaction, a Doris outage, a slow Doris and 2,000 tables
	@$(HARNESS) scale

chaos: override PROFILE = dev
chaos: build ## Run random DDL and DML while services and servers are killed, frozen and cut off: SEED=1 RUNS=25
	@$(HARNESS) chaos --seed $(SEED) --runs $(RUNS)

bench: RUNS = 3
bench: build ## Measure Lockstep, Debezium and Flink CDC side by side: WORKLOAD=tests/bench/orders.sql ROWS=1000000 RUNS=3
	@deploy/stack/install mysql-8.0 debezium flink
	@$(HARNESS) bench $(WORKLOAD) --rows $(ROWS) --runs $(RUNS) --ratios $(CARGO_TARGET_DIR)/bench.json

bench-wide: build ## Time everything else at a usual size and at ten times that, or some of it: PARTS="shapes paths tables ddl delay unlogged expressions"
	@$(HARNESS) bench-wide $(PARTS)

writers: override PROFILE = dev
writers: build ## Measure throughput with 1 to 8 writers, against a stand-in that limits each load's speed
	@$(HARNESS) writers

real-doris: override PROFILE = dev
real-doris: build ## Run the conformance cases and the scenarios on Doris in Docker: DORIS_IMAGE=apache/doris:...
	@deploy/real-doris $(HARNESS) $(FILE)

helm-test: override PROFILE = dev
helm-test: build ## Test the chart on a real kube-apiserver, the compose file, and the alerts on a real Prometheus
	@deploy/stack/install helm kubernetes compose prometheus
	@$(HARNESS) helm

interop: override PROFILE = dev
interop: build ## Exchange topics with real Flink, Flink CDC and Debezium: PARTS="consumers debezium schemaless flink-cdc"
	@deploy/stack/install mysql-8.0 debezium flink
	@$(HARNESS) interop $(PARTS)

install-test: override PROFILE = dev
install-test: build ## Install the last commit with cargo and from its tarball, and run each outside the checkout
	@$(HARNESS) installs --profile $(DIST_PROFILE)

upgrade-test: override PROFILE = dev
upgrade-test: build ## Stop the latest release in the middle of its work, and have this build go on: PARTS="snapshot rebuilds replay"
	@released=$$(tests/upgrade/build $(RELEASED)) && $(HARNESS) upgrade --released "$$released" $(PARTS)

dist: ## Build a tarball of lockstep, with completions and docs, in target/dist/
	@deploy/dist $(DIST_PROFILE)

test: override PROFILE = dev
test: override DORIS_PROFILE = 4.x
test: lint build ## Run the linters and every test
	@deploy/stack/install mysql-9 percona-toolkit chromium
	$(HARNESS) with-stack -- cargo test --workspace --no-fail-fast -- --test-threads 4
	DORIS_PROFILE=2.1 cargo test --workspace --test doris

docs: ## Rewrite the tables of settings, metrics and error codes in docs/, and the chart's schema and README
	UPDATE_DOCS=1 cargo test --workspace --test docs
	@deploy/stack/install helm
	.stack/helm/bin/helm-docs --chart-search-root helm --sort-values-order file --log-level warning

lint: install ## Run rustfmt, clippy, shellcheck, actionlint and helm lint
	@deploy/stack/install shellcheck actionlint helm
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	.stack/shellcheck/bin/shellcheck $(SCRIPTS)
	.stack/actionlint/bin/actionlint -shellcheck .stack/shellcheck/bin/shellcheck .github/workflows/*.yml
	for values in helm/lockstep/ci/*; do .stack/helm/bin/helm lint --quiet --strict helm/lockstep -f $$values || exit; done

build: install ## Build lockstep and the harness: PROFILE=release or dev
	cargo build --workspace --profile $(PROFILE)

install: ## Install MySQL and Kafka into .stack/
	@deploy/stack/install mysql kafka
