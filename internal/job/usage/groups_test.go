package usage

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func sumUp(records []Record, p Period, by ...By) *Groups {
	groups := &Groups{By: by, Period: p}
	for _, r := range records {
		groups.Add(r.Summary())
	}
	return groups
}

func TestGroups(t *testing.T) {
	job := func(user, account, node string, start, end time.Duration, busy, joules *float64) Record {
		r := part(node, Finished, -1, 60*start, 60*end)
		g := GPU{Seconds: r.End.Sub(r.Start).Seconds(), Busy: busy, Joules: joules}
		if busy != nil {
			g.MeasuredSeconds = g.Seconds
		}
		r.ID, r.User, r.Account, r.GPUs = user, user, account, []GPU{g}
		return r
	}
	records := []Record{
		job("u1", "a", "c1", 0, 4, pointer(1.0), pointer(400.0)), job("u2", "a", "c2", -2, 2, pointer(0.25), pointer(100.0)),
		job("u3", "b", "c2", 0, 9, nil, nil), job("u4", "c", "c3", -9, -1, pointer(0.0), nil),
	}
	for list, want := range map[string]string{
		"user":         "u2 1 2 2 1.5 0.25 50; u3 1 9 0 null null null; u1 1 4 4 0 1 400",
		"account":      "a 2 6 6 1.5 0.75 450; b 1 9 0 null null null",
		"Node,account": "c2,a 1 2 2 1.5 0.25 50; c2,b 1 9 0 null null null; c1,a 1 4 4 0 1 400",
	} {
		by, _ := ParseBy(list)
		var got []string
		for _, g := range sumUp(records, Period{Since: noon}, by...).Sorted() {
			figures, _ := json.Marshal([]*float64{&g.GPUHours, &g.MeasuredHours, g.IdleHours, g.Busy, g.Joules})
			got = append(got, fmt.Sprint(g.Name, " ", g.Jobs, " ", strings.ReplaceAll(strings.Trim(string(figures), "[]"), ",", " ")))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("by %s: %q, want %s", list, got, want)
		}
	}
}

func randomRecords(random *rand.Rand) (records []Record) {
	pick := func(prefix string) string { return fmt.Sprint(prefix, random.IntN(3)) }
	for id := range 200 {
		start := noon.Add(time.Duration(random.IntN(30*24)) * time.Hour)
		job := Job{Cluster: pick("k"), ID: fmt.Sprint(id % 150), User: pick("u"), Account: pick("a"), Partition: pick("p"), State: Finished,
			Start: start, End: start.Add(time.Duration(random.IntN(5)*random.IntN(1000)) * time.Minute)}
		for node := range 1 + random.IntN(3) {
			r := Record{Node: fmt.Sprint("c", node), SlurmStart: start, Job: job}
			for range 1 + random.IntN(3) {
				g := GPU{Node: r.Node, Type: pick("t"), Seconds: job.End.Sub(start).Seconds()}
				if random.IntN(5) > 0 {
					g.MeasuredSeconds, g.Busy, g.Joules = g.Seconds*random.Float64(), pointer(random.Float64()), pointer(g.Seconds*300)
				}
				r.GPUs = append(r.GPUs, g)
			}
			records = append(records, r)
		}
	}
	return records
}

// The month has a change to summer time, at midnight in Havana.
func TestAllSumsAgree(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	for seed, name := range []string{"UTC", "Europe/Berlin", "America/Havana", "Asia/Kathmandu"} {
		if zone, err := time.LoadLocation(name); err == nil {
			time.Local = zone
		}
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		records := randomRecords(random)
		for i := range records {
			r := &records[i]
			r.Start, r.End, r.SlurmStart = r.Start.AddDate(0, 0, -10), r.End.AddDate(0, 0, -10), r.SlurmStart.AddDate(0, 0, -10)
		}
		figures := func(groups ...Group) (sums [4]float64) {
			for _, g := range groups {
				for i, figure := range []float64{g.GPUHours, g.MeasuredHours, valueOf(g.IdleHours), valueOf(g.Joules) / 3.6e6} {
					sums[i] += figure
				}
			}
			return sums
		}
		agree := func(what string, got, want [4]float64) {
			for i := range got {
				if math.Abs(got[i]-want[i]) > 1e-4*want[i] {
					t.Errorf("in %s, %s gives %v, want %v", name, what, got, want)
				}
			}
		}
		var own []Group
		for _, j := range Join(records) {
			own = append(own, j.Total.AsGroup(1))
		}
		all := sumUp(records, Period{}, ByUser).Total()
		agree("the total", figures(all), figures(own...))
		if all.Jobs != len(own) {
			t.Errorf("%d jobs, want %d", all.Jobs, len(own))
		}

		edge := func() time.Time { return noon.Add(time.Duration(random.IntN(4*24)) * time.Hour) }
		first, middle, last := edge().AddDate(0, 0, -9), edge(), edge().AddDate(0, 0, 15)
		union := Period{first, last}
		listing := Listing{Period: union}
		for _, r := range records {
			if union.Overlaps(r.Start, r.End) {
				listing.Add(r)
			}
		}
		want := figures(SumRows(listing.Rows()).AsGroup(0))
		for _, by := range groupings {
			other := groupings[random.IntN(len(groupings))]
			agree(string(by), figures(sumUp(records, union, by).Sorted()...), want)
			agree(string(by+","+other), figures(sumUp(records, union, by, other).Sorted()...), want)
			halves := append(sumUp(records, Period{first, middle}, by).Sorted(), sumUp(records, Period{middle, last}, by).Sorted()...)
			agree(string(by)+" in two periods", figures(halves...), want)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 14, 10, 30, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"7d": "03-07 10:30", "now-7days": "03-07 10:30", "NOW-2Weeks": "02-28 10:30", "now+1hour": "03-14 11:30", "now": "03-14 10:30",
		"1m": "03-14 10:29", "120": "03-14 10:28", "1h30m": "03-14 09:00", "0.5d": "03-13 22:30",
		"today": "03-14 00:00", "yesterday": "03-13 00:00", "tomorrow": "03-15 00:00", "noon": "03-13 12:00", "9:15": "03-14 09:15",
		"2026-02": "02-01 00:00", "2026-02-03": "02-03 00:00", "2026-02-03T04:05": "02-03 04:05", "2026-02-03 04:05:06": "02-03 04:05",
		"2026-02-03T04:05:06Z": "02-03 05:05", "02/03": "02-03 00:00", "02/03/26-04:05": "02-03 04:05",
		"soon": "", "2026-02-30": "", "-1h": "", "1mo": "", "": "",
	} {
		got, err := ParseTime(text, now)
		if (err != nil) != (want == "") || err == nil && got.In(now.Location()).Format(minuteLayout) != "2026-"+want {
			t.Errorf("%q: %s, %v; want %s", text, got, err, want)
		}
	}
}

const minuteLayout = "2006-01-02 15:04"

func TestIDs(t *testing.T) {
	for _, c := range []struct {
		alias, asked string
		want         bool
	}{
		{"", "12", true}, {"", "1", false}, {"", "1,12", true}, {"", "12.batch", true}, {"", "12.0,3", true}, {"", "12_1", false},
		{"7_2", "7_2", true}, {"7_2", "7", true}, {"7_2", "12", true}, {"7_21", "7_2", false}, {"70_2", "7", false}, {"7_2", "7_*", true},
		{"7_2", "7_[1-3]", true}, {"7_2", "9,7_[0,2],8", true}, {"7_2", "7_[1-5:2]", false}, {"7_2", "7_[0-9%2]", true},
		{"7_2", "7_2.extern", true},
		{"7+1", "7", true}, {"7+1", "7+0", false}, {"7+1", "7_1", false}, {"7+1", "7+1.0", true},
	} {
		ids, err := ParseIDs(c.asked)
		if err != nil || ids.Match("12", c.alias) != c.want {
			t.Errorf("job 12 as %q, asked for as %s: not %t (%v)", c.alias, c.asked, c.want, err)
		}
	}
	for _, bad := range []string{"", "x", "7_", "7_[1", "7;8", "-7", "7_[1-3:0]", "99999999999999999999"} {
		if _, err := ParseIDs(bad); err == nil {
			t.Errorf("%q is taken for an id", bad)
		}
	}
}
