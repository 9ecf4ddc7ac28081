module hotels

go 1.22

require (
	github.com/Masterminds/semver/v3 v3.2.0
	github.com/shopspring/decimal v1.6.0
	github.com/tidwall/gjson v1.18.0
	github.com/yuin/goldmark v1.7.10
	golang.org/x/sys v0.30.0
)

require (
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.2.0 // indirect
)
