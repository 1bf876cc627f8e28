package report

// Answer is the edge's JSON answer to a report over NATS, and to a refused HTTP request.
type Answer struct {
	// Stream and Sequence are set only if the report is stored. They give an acknowledgement the form of JetStream's.
	Stream   string `json:"stream,omitempty"`
	Sequence uint64 `json:"seq,omitempty"`
	// Time is the edge's clock in Unix seconds, rounded down to a minute so that it cannot tag a device.
	Time int64 `json:"time"`

	// Error is set in every refusal.
	Error  *AnswerError `json:"error,omitempty"`
	Reason Reason       `json:"reason,omitempty"`
	// Retry says whether the same bytes may be accepted later. It is nil in an acknowledgement, and from older edges.
	Retry *bool `json:"retry,omitempty"`
	// RetryAfter is the least number of seconds to wait.
	RetryAfter int `json:"retry_after,omitempty"`

	// Refused lists the reports of an HTTP request that are at fault, and RestStored acknowledges the others.
	Refused    []RefusedReport `json:"refused,omitempty"`
	RestStored bool            `json:"rest_stored,omitempty"`
}

// AnswerError explains a refusal. Its code is an HTTP status.
type AnswerError struct {
	Code        int    `json:"code"`
	Description string `json:"description"`
}

// RefusedReport is one report of a list, by its position from zero.
type RefusedReport struct {
	Index  int    `json:"index"`
	Reason Reason `json:"reason"`
	Retry  bool   `json:"retry"`
}
