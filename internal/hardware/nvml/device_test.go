package nvml

import "testing"

func TestAddress(t *testing.T) {
	for busID, want := range map[string]string{"00000000:3B:00.0": "0000:3b:00.0", "00010009:01:1F.7": "10009:01:1f.7", "N/A": "", "": ""} {
		var info pciInfo
		copy(info.busID[:], busID)
		if got := info.address(); got != want {
			t.Errorf("%q: got %q, want %q", busID, got, want)
		}
	}
}

func TestWhichStatusIsAFault(t *testing.T) {
	for _, c := range []struct {
		calls []Status
		want  Status
	}{
		{[]Status{0, notSupported, notFound}, 0},
		{[]Status{ResetRequired, 0}, ResetRequired},
		{[]Status{ResetRequired, GPULost}, GPULost},
		{[]Status{GPULost, ResetRequired}, GPULost},
	} {
		q := query{Device: &Device{}}
		for _, status := range c.calls {
			if q.ok(int(status)) != (status == 0) {
				t.Errorf("%v is misjudged", status)
			}
		}
		if q.Fault != c.want {
			t.Errorf("%d: got the fault %d, want %d", c.calls, q.Fault, c.want)
		}
	}
}

func TestProfileFromTheSize(t *testing.T) {
	for want, a := range map[string]attributes{
		"1g.5gb":     {giSlices: 1, ciSlices: 1, memoryMiB: 4864},
		"1g.16gb":    {giSlices: 1, ciSlices: 1, memoryMiB: 16384},
		"1c.3g.20gb": {giSlices: 3, ciSlices: 1, memoryMiB: 19968},
	} {
		if got := a.profile(); got != want {
			t.Errorf("%+v: got %s, want %s", a, got, want)
		}
	}
}

func TestProfileInTheName(t *testing.T) {
	for name, want := range map[string]string{
		"NVIDIA H200 MIG 1g.18gb+me": "1g.18gb+me", "NVIDIA A100 MIG 1c.3g.20gb": "1c.3g.20gb", "NVIDIA H200": "", "MIG 1g.5gb File=x": "",
	} {
		got := ""
		if match := profileInName().FindStringSubmatch(name); match != nil {
			got = match[1]
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
