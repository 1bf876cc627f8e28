package config

import (
	"cmp"
	"time"
)

// Review says why a metric is collected, who answers for it, and until when. It is no part of a
// definition, so editing it makes no new version. The manifest carries it, and devices can read it.
type Review struct {
	Purpose string `yaml:"purpose" json:"purpose,omitempty"`
	Owner   string `yaml:"owner" json:"owner,omitempty"`
	// Expires is a date such as 2030-06-30. Collection stops when that day begins in UTC.
	Expires string `yaml:"expires" json:"expires,omitempty"`
}

// Expired reports whether t is on or after the date of expiry.
func (r Review) Expired(t time.Time) bool {
	expiry, err := time.Parse(time.DateOnly, r.Expires)
	return err == nil && !t.Before(expiry)
}

func checkReview(r Review) error {
	if _, err := time.Parse(time.DateOnly, r.Expires); r.Expires != "" && err != nil {
		return fieldError("expires", "is %.70q; write a date such as 2030-06-30", r.Expires)
	}
	return cmp.Or(checkText("purpose", r.Purpose, maxDescriptionBytes), checkText("owner", r.Owner, maxDescriptionBytes))
}
