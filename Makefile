.PHONY: test lint tools

# Runs every test, against a real broker, S3 server and browser. ARGS goes to the test binaries.
test: tools
	scripts/test $(ARGS)

lint: tools
	scripts/lint

tools:
	scripts/install-tools
