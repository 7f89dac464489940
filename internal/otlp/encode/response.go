package encode

import (
	"encoding/json"
	"strconv"
)

// Success returns the response to an accepted request. It is a partial success
// if there is a message.
func (s *Signal) Success(asJSON bool, rejected int64, message string) []byte {
	switch {
	case !asJSON && message == "":
		return nil
	case !asJSON:
		b, mark := Begin(nil, 1)
		return End(appendString(appendVarint(b, 1, uint64(rejected)), 2, message), mark)
	case message == "":
		return []byte("{}")
	}
	partial := map[string]string{s.rejectedKey: strconv.FormatInt(rejected, 10), "errorMessage": message}
	response, _ := json.Marshal(map[string]any{"partialSuccess": partial}) // strings cannot fail
	return response
}

// Failure returns the response to a refused request: a google.rpc.Status.
func Failure(asJSON bool, message string) []byte {
	if !asJSON {
		return appendString(nil, 2, message)
	}
	response, _ := json.Marshal(map[string]string{"message": message}) // likewise
	return response
}
