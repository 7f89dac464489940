package relay

import "strings"

// flagNames gives the setting that an operator knows for each option that the
// exporters' messages mention.
var flagNames = map[string]string{
	"WithEndpointURL": "--endpoint",
	"WithFallback":    "--fallback",
	"WithSharedSpool": "--spool",
	"WithSpoolBytes":  "--spool-mib",
	"WithQueueBytes":  "HOLDFAST_QUEUE_BYTES",
	"WithMaxAge":      "HOLDFAST_MAX_AGE",
}

// inOperatorsWords rewrites the exporters' errors for the log.
var inOperatorsWords = func() *strings.Replacer {
	pairs := []string{"holdfast: ", "", "WithFallback: WithEndpointURL", "--fallback"}
	for option, flag := range flagNames {
		pairs = append(pairs, option, flag)
	}
	return strings.NewReplacer(pairs...)
}()
