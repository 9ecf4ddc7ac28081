.PHONY: test lint bench tools

# Runs every test, against a real broker, S3 server and browser. ARGS goes to the test binaries.
test: tools
	scripts/test $(ARGS)

lint: tools
	scripts/lint

# Prints ratios to peers, measured in the same run. ARGS goes to bench/run.py.
bench: tools
	scripts/bench $(ARGS)

tools:
	scripts/install-tools
