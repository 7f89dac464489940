package check

import (
	"bytes"
	"encoding/json"
	"slices"
)

// Items returns each span, data point or log record of an OTLP/JSON request as
// one string, with the resource, scope and metric around it. Requests can then
// be compared however they were grouped or split.
func Items(request []byte) ([]string, error) {
	decoder := json.NewDecoder(bytes.NewReader(request))
	decoder.UseNumber()
	var tree map[string]any
	err := decoder.Decode(&tree)
	return flatten("", tree, false), err
}

var (
	itemLists  = []string{"spans", "dataPoints", "logRecords"}
	containers = []string{
		"resourceSpans", "scopeSpans", "resourceLogs", "scopeLogs", "resourceMetrics", "scopeMetrics",
		"metrics", "gauge", "sum", "histogram", "exponentialHistogram", "summary",
	}
)

func flatten(ancestors string, node map[string]any, isItem bool) (items []string) {
	var key string
	for candidate := range node {
		if !isItem && (slices.Contains(itemLists, candidate) || slices.Contains(containers, candidate)) {
			key = candidate
		}
	}
	children, isList := node[key].([]any)
	if key != "" && !isList {
		children = []any{node[key]}
	}
	delete(node, key)
	self, _ := json.Marshal(node) // it came from JSON
	if ancestors += string(self) + key; isItem {
		return []string{ancestors}
	}
	for _, child := range children {
		items = append(items, flatten(ancestors, child.(map[string]any), slices.Contains(itemLists, key))...)
	}
	return items
}
