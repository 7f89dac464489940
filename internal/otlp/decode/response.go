package decode

import (
	"cmp"
	"encoding/json"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// PartialSuccess reads the protobuf response to an accepted request. What cannot
// be read counts as a full success, since the status has already said so.
func PartialSuccess(response []byte) (rejected int64, message string) {
	for partial := range encode.Fields(response) {
		if partial.Number != 1 {
			continue
		}
		for f := range encode.Fields(partial.Bytes) {
			switch f.Number {
			case 1:
				rejected = int64(f.Varint)
			case 2:
				message = string(f.Bytes)
			}
		}
	}
	return rejected, message
}

// PartialSuccessJSON is PartialSuccess for OTLP/JSON.
func PartialSuccessJSON(response []byte) (rejected int64, message string) {
	var body struct {
		PartialSuccess struct {
			RejectedSpans, RejectedDataPoints, RejectedLogRecords json.Number
			ErrorMessage                                          string
		}
	}
	if json.Unmarshal(response, &body) != nil {
		return 0, ""
	}
	p := body.PartialSuccess
	// Out of range gives the nearest int64, and any other error gives 0.
	rejected, _ = strconv.ParseInt(string(cmp.Or(p.RejectedSpans, p.RejectedDataPoints, p.RejectedLogRecords)), 10, 64)
	return rejected, p.ErrorMessage
}

// StatusMessage returns the message of a protobuf google.rpc.Status, or "".
func StatusMessage(response []byte) (message string) {
	for f := range encode.Fields(response) {
		if f.Number == 2 {
			message = string(f.Bytes)
		}
	}
	return message
}

// IsStatus reports whether response begins as a protobuf google.rpc.Status does,
// with its code or its message. Text does not begin with those bytes.
func IsStatus(response []byte) bool {
	const codeTag, messageTag = 1<<3 | byte(protowire.VarintType), 2<<3 | byte(protowire.BytesType)
	return len(response) > 0 && (response[0] == codeTag || response[0] == messageTag)
}

// StatusMessageJSON is StatusMessage for OTLP/JSON.
func StatusMessageJSON(response []byte) string {
	var status struct{ Message string }
	if json.Unmarshal(response, &status) != nil {
		return ""
	}
	return status.Message
}
