package machine

import (
	"maps"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
)

// queueReports encodes and seals a value. A crowd metric gives one report for each fragment, and any other gives one.
func (s *step) queueReports(p Pending, account *Account, v *config.Version, window config.Window) error {
	seal, err := s.sealer(v, window)
	if err != nil {
		return err
	}
	payloads, err := s.encode(account, v, p)
	if err != nil {
		return err
	}
	for i, payload := range payloads {
		entry := p.Entry()
		entry.Epsilon, entry.Charged, entry.Deadline = v.ReportCost(), s.now, v.Deadline(window)
		if i > 0 {
			entry.ID = s.newID()
		}
		entry.Sealed, err = seal(payload)
		if err != nil {
			s.failed = err
			return err
		}
		s.enqueue(entry)
	}
	return nil
}

func (s *step) sealer(v *config.Version, window config.Window) (SealFunc, error) {
	key, offered := s.Manifest.KeyFor(v, window)
	if !offered {
		return nil, Errorf(ErrNoManifest, "it offers no key for this window; check the collector's keys")
	}
	return s.app.Sealer(v, window, key)
}

// encode returns the same number of payloads for every value, even one that does not fit the
// metric. A device that sent nothing for some values would tell the edge that it had one of them.
func (s *step) encode(account *Account, v *config.Version, p Pending) ([][]byte, error) {
	x, misfit := p.Value.parse(v, p.Rule)
	if v.Crowd != nil {
		var fragments [][]byte
		for _, fragment := range v.Crowd.Encoder().Values(s.Rand, v.CrowdText(x)) {
			fragments = append(fragments, []byte(fragment))
		}
		return fragments, nil
	}
	item, unlisted := v.Item(x)
	if misfit != nil || unlisted != nil {
		s.Replaced++
	}
	randomized, err := withMemo(account, v, func(memo *privacy.Memo) ([]byte, error) {
		if unlisted != nil {
			return v.Mechanism.RandomizeUnknown(s.Rand, memo)
		}
		return v.Mechanism.Randomize(s.Rand, item, memo)
	})
	return [][]byte{v.Payload(publicGroup(v, p, x), randomized)}, err
}

// publicGroup takes the app's values, over which one given to Report goes. An observed metric ignores
// the dimensions of its values: a group that came with an event would show that the event happened.
func publicGroup(v *config.Version, p Pending, x config.Value) int {
	dimensions := map[string]string{}
	maps.Copy(dimensions, p.Public)
	if !p.Observed {
		maps.Copy(dimensions, x.Dimensions)
	}
	return v.PublicGroup(config.Value{Dimensions: dimensions})
}

// withMemo gives randomize the account's memoized answers, if the version has any, and stores them again.
func withMemo(account *Account, v *config.Version, randomize func(*privacy.Memo) ([]byte, error)) ([]byte, error) {
	if !v.Longitudinal() {
		return randomize(nil)
	}
	var memo privacy.Memo
	key := v.MemoKey().String()
	if stored, found := account.Memos[key]; found {
		if err := memo.UnmarshalBinary(stored); err != nil {
			return nil, Errorf(ErrStorage, "%v", err)
		}
	}
	payload, err := randomize(&memo)
	if err != nil {
		return nil, err
	}
	stored, err := memo.MarshalBinary()
	if err == nil {
		account.Memos = put(account.Memos, key, stored)
	}
	return payload, err
}
