# Needs Rust and Python 3. Other programs are fetched into ~/.cache/drydock-lab on first use.

# Scenarios mostly wait, so more of them run at once than there are cores.
THREADS ?= 6
OLDEST_KUBERNETES := 1.30.3
REPOSITORY ?= localhost/drydock
SKIPPED := $(CURDIR)/target/skipped.txt
SUMMARY := $(CURDIR)/target/gauntlet.txt
PYTHON_FILES = $(shell git ls-files '*.py')
SHELL_FILES = $(shell git grep -lE '^.!/(usr/bin/env |bin/)(ba)?sh')

.PHONY: help demo test test-oldest test-installed chaos gauntlet lab run lint generate image bench

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile | expand -t 22

demo: ## Watch a drain on a throwaway cluster
	cargo run --locked --bin lab -- demo

test: ## Run every test, or those whose name contains ONLY
	@mkdir -p $(dir $(SKIPPED)) && : > $(SKIPPED)
	LAB_SKIPPED=$(SKIPPED) cargo test --locked --no-fail-fast -- --test-threads=$(THREADS) $(ONLY)
	@cargo test --locked --tests -- --ignored --list 2>/dev/null | sed -n 's/: test$$/: ignored by default/p' >> $(SKIPPED)
	@if [ -s $(SKIPPED) ]; then echo Skipped:; sed 's/^/  /' $(SKIPPED); else echo Nothing was skipped.; fi

test-oldest: ## Run the main scenarios on the oldest Kubernetes that is supported
	LAB_KUBERNETES=$(OLDEST_KUBERNETES) cargo test --locked --no-fail-fast \
	  --test evicting --test claims --test availability --test fleets --test packaging -- --test-threads=$(THREADS) \
	  budgets:: pods:: bad_input:: cordon:: handover:: a_cancel_restores floors:: policies:: helm:: manifest::

test-installed: ## Install the last commit with cargo, from git and from its package, and drain with each
	e2e/installed.sh

chaos: ## Roll a pool under random faults for CHAOS_SECONDS; CHAOS_SEED picks the same faults again
	@seed=$${CHAOS_SEED:-$$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')} && echo "CHAOS_SEED=$$seed" && \
	  CHAOS_SEED=$$seed CHAOS_SECONDS=$${CHAOS_SECONDS:-600} cargo test --locked --test chaos -- --nocapture

gauntlet: ## Roll GAUNTLET_SEEDS random clusters, or one GAUNTLET_SEED, or the folder GAUNTLET_MANIFESTS
	@mkdir -p $(dir $(SUMMARY)) && echo 'The gauntlet did not finish.' > $(SUMMARY)
	@GAUNTLET_SEEDS=$${GAUNTLET_SEEDS:-100} GAUNTLET_JOBS=$${GAUNTLET_JOBS:-5} GAUNTLET_SUMMARY=$(SUMMARY) \
	  GAUNTLET_MANIFESTS=$(abspath $(GAUNTLET_MANIFESTS)) cargo test --locked --test gauntlet -- --nocapture \
	  $(if $(GAUNTLET_MANIFESTS),a_folder_of_manifests,random_clusters); status=$$?; cat $(SUMMARY); exit $$status

lab: ## Start a cluster to play with, and print its kubeconfig
	cargo run --locked --bin lab -- lab

run: ## Run the operator against your own kubeconfig, with ARGS added
	cargo run --locked --bin drydock -- run $(ARGS)

lint: ## Check formatting and lints of Rust, Python and shell, and the dependencies' licences
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	bin=$$(e2e/fetch.py pypi mypy==2.5.0 ruff==0.17.8 py-rattler==0.30.0) && \
	  "$$bin/ruff" format --no-cache --line-length 120 --check $(PYTHON_FILES) && \
	  "$$bin/ruff" check --no-cache --line-length 120 $(PYTHON_FILES) && \
	  "$$bin/mypy" --strict --cache-dir target/mypy $(PYTHON_FILES)
	bin=$$(e2e/fetch.py conda shellcheck==0.11.0) && "$$bin/shellcheck" $(SHELL_FILES)
	bin=$$(e2e/fetch.py conda cargo-deny==0.19.0) && "$$bin/cargo-deny" --locked check licenses bans sources

generate: ## Rewrite the files that are generated: the CRDs, config/install.yaml and the reference pages
	UPDATE_GENERATED=1 cargo test --locked --lib -- generated the_committed
	UPDATE_GENERATED=1 cargo test --locked --test packaging the_committed

image: ## Build target/image.tar, named REPOSITORY, with no container engine
	cargo build --locked --release --bin drydock
	config/image.py target/release/drydock --archive target/image.tar --repository $(REPOSITORY)

bench: ## Run the benchmarks in a release build; ONLY=name picks some, RUNS=n sets the repeats
	cargo run --locked --release --bin lab -- bench $(if $(RUNS),--runs $(RUNS)) $(ONLY)
