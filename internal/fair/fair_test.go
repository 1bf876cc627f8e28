package fair

import (
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestSendersAreAddressesOrPrefixesUnderTheCurrentKey(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"192.0.2.1:1", "192.0.2.1", true},
		{"192.0.2.1", "[::ffff:192.0.2.1]:2", true},
		{"2001:db8:1:2::1", "[2001:db8:1:ffff::2%eth0]:2", true},
		{"", "unknown", true},
		{"192.0.2.1", "192.0.2.2", false},
		{"2001:db8:1::1", "2001:db8:2::1", false},
	} {
		if (SenderAt(c.a) == SenderAt(c.b)) != c.same {
			t.Errorf("%q and %q: want the same sender to be %v", c.a, c.b, c.same)
		}
	}
	before := SenderAt("192.0.2.1")
	key.Store(nil)
	if SenderAt("192.0.2.1") == before {
		t.Error("a new key gave the same sender")
	}
}

func TestRateRefusesOnlyTheHeaviestAndOnlyAtTheLimit(t *testing.T) {
	const limit, seconds, office, light = 10_000, 20, 1000, 2000
	for _, flooders := range []int{0, 1, 8} {
		synctest.Test(t, func(t *testing.T) {
			rate, allowed, refusedLight, refusedOffice := NewRate(limit), 0, 0, 0
			count := func(sender Sender, cost int, refused *int) {
				if rate.Allow(sender, cost) {
					allowed += cost
				} else {
					*refused++
				}
			}
			for step := range seconds * 1000 {
				time.Sleep(time.Millisecond)
				for i := range flooders * 20 {
					count(Sender(i%flooders), 1+step%2*(i%100), new(int))
				}
				count(office, 9, &refusedOffice)
				if step%10 == 0 {
					count(light, 1, &refusedLight)
				}
			}
			if refusedLight > 0 || flooders == 0 && refusedOffice > 0 || allowed > limit*(seconds+1) || allowed < limit*seconds*9/10 {
				t.Errorf("%d flooders: %d allowed, and %d and %d refused", flooders, allowed, refusedLight, refusedOffice)
			}
		})
	}
}

func TestPoolEvictsTheIdlestClaimOfAHeaviestSender(t *testing.T) {
	type entry struct {
		claim        *Claim
		sender       Sender
		size, active int
	}
	// A claim turns large after a few steps.
	const unit = maxSmallClaim / 40
	const limit = 500 * unit
	random, pool, live := rand.New(rand.NewPCG(1, 2)), NewPool(limit), map[int]*entry{}
	totals := func() (bySender map[Sender]int, all int) {
		bySender = map[Sender]int{}
		for _, e := range live {
			bySender[e.sender] += e.size
			all += e.size
		}
		return bySender, all
	}
	evict := func(id int) {
		victim := live[id]
		bySender, all := totals()
		inQueue := 0
		for _, e := range live {
			sameQueue := e.sender == victim.sender && (e.size > maxSmallClaim) == (victim.size > maxSmallClaim)
			if all <= limit || bySender[e.sender] > bySender[victim.sender] || sameQueue && e.active < victim.active {
				t.Fatalf("evicted %+v before %+v, with %d held", victim, e, all)
			}
			if sameQueue {
				inQueue += e.size
			}
		}
		if 2*inQueue < bySender[victim.sender] {
			t.Fatalf("evicted %+v from the sender's lighter queue", victim)
		}
		delete(live, id)
	}
	for step := range 5000 {
		id, size := random.IntN(100), random.IntN(30)*unit
		switch e := live[id]; {
		case e == nil:
			e = &entry{sender: Sender(random.IntN(7)), size: size, active: step}
			live[id] = e
			e.claim = pool.Claim(e.sender, size, func() { evict(id) })
		case size/unit%3 == 0:
			e.claim.Release()
			e.claim.Release()
			delete(live, id)
		default:
			e.size, e.active = e.size+size, step
			if kept := e.claim.Grow(size); kept != (live[id] != nil) {
				t.Fatalf("Grow reported %v", kept)
			}
		}
		if bySender, all := totals(); all > limit || all != pool.total || len(bySender) != len(pool.bySender) {
			t.Fatalf("%d are held, and the pool counts %d", all, pool.total)
		}
	}
}

func TestASenderIsNotChargedForOneThatSharesACounter(t *testing.T) {
	const heavy = Sender(0x0123456789abcdef)
	now, usage := time.Now(), NewUsage(time.Hour)
	usage.AddWithin(heavy, 100, 0, now)
	for row := range usageRows {
		if !usage.AddWithin(heavy^1<<(row*usageBits), 1, 0, now) {
			t.Errorf("a sender that differs only in row %d was refused", row)
		}
	}
	if usage.AddWithin(heavy, 1, 99, now) {
		t.Error("the heavy sender was allowed")
	}
}

func TestQueueRunsALightSendersJobsAheadOfAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, blocked, order := NewQueue(300), make(chan struct{}), ""
		queue.Add(1, 1, func() { <-blocked })
		synctest.Wait()
		for queue.Add(1, 1, func() { order += "f" }) {
		}
		for _, name := range "abc" {
			queue.Add(2, 1, func() { order += string(name) })
		}
		close(blocked)
		synctest.Wait()
		if want := "fafbfc" + strings.Repeat("f", 197); order != want || queue.bytes != 0 || len(queue.bySender) != 0 {
			t.Errorf("the jobs ran as %s, and left %d bytes", order, queue.bytes)
		}
		queue.Add(1, 1, func() { order = "again" })
		synctest.Wait()
		if order != "again" {
			t.Error("a queue that had emptied did not start again")
		}
	})
}

func BenchmarkRequest(b *testing.B) {
	rate, pool := NewRate(1<<40), NewPool(1<<20)
	for b.Loop() {
		claim := pool.Claim(1, 1, nil)
		claim.Grow(1)
		rate.Allow(1, 1)
		claim.Release()
	}
}
