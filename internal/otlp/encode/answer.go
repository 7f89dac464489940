package encode

import (
	"cmp"
	"encoding/json"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// PartialSuccess reads the protobuf answer to an accepted request. What cannot
// be read counts as a full success, since the status has already said so.
func PartialSuccess(answer []byte) (rejected int64, message string) {
	for partial := range fields(answer) {
		if partial.number != 1 {
			continue
		}
		for f := range fields(partial.bytes) {
			switch f.number {
			case 1:
				rejected = int64(f.varint)
			case 2:
				message = string(f.bytes)
			}
		}
	}
	return rejected, message
}

// PartialSuccessJSON is PartialSuccess for OTLP/JSON.
func PartialSuccessJSON(answer []byte) (rejected int64, message string) {
	var response struct {
		PartialSuccess struct {
			RejectedSpans, RejectedDataPoints, RejectedLogRecords json.Number
			ErrorMessage                                          string
		}
	}
	if json.Unmarshal(answer, &response) != nil {
		return 0, ""
	}
	p := response.PartialSuccess
	// Out of range gives the nearest int64, and any other error gives 0.
	rejected, _ = strconv.ParseInt(string(cmp.Or(p.RejectedSpans, p.RejectedDataPoints, p.RejectedLogRecords)), 10, 64)
	return rejected, p.ErrorMessage
}

// StatusMessage returns the message of a protobuf google.rpc.Status, or "".
func StatusMessage(answer []byte) (message string) {
	for f := range fields(answer) {
		if f.number == 2 {
			message = string(f.bytes)
		}
	}
	return message
}

// IsStatus reports whether answer begins as a protobuf google.rpc.Status does,
// with its code or its message. Text does not begin with those bytes.
func IsStatus(answer []byte) bool {
	return len(answer) > 0 && (answer[0] == field(1).tag(protowire.VarintType) || answer[0] == field(2).tag(protowire.BytesType))
}

// StatusMessageJSON is StatusMessage for OTLP/JSON.
func StatusMessageJSON(answer []byte) string {
	var status struct{ Message string }
	if json.Unmarshal(answer, &status) != nil {
		return ""
	}
	return status.Message
}
