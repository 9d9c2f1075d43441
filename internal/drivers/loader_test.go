package drivers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	xhciController = "pci:v00001B36d0000000Dsv00001AF4sd00001100bc0Csc03i30"
	usbDisk        = "usb:v46F4p0001d0000dc00dsc00dp00ic08isc06ip50in00"
	scsiDisk       = "scsi:t-0x00"
	realtekCard    = "pci:v000010ECd00008168sv00001043sd00008677bc02sc00i00"
)

// machine stands in for the kernel and its sysfs. A module's file is its name.
type machine struct {
	Loader
	t       *testing.T
	devices int
	loaded  []string
	// onLoad is what the kernel does when it gets a module.
	onLoad   map[string]func() error
	problems []string
}

func newMachine(t *testing.T, modaliases ...string) *machine {
	modules := map[string]Module{
		"usbcore":     {},
		"xhci_pci":    {Depends: []string{"usbcore"}, Aliases: []string{"pci:v*d*sv*sd*bc0Csc03i30*"}},
		"usb_storage": {Depends: []string{"usbcore"}, Aliases: []string{"usb:v*p*d*dc*dsc*dp*ic08isc06ip50in*"}},
		"uas":         {Depends: []string{"usb_storage"}, Aliases: []string{"usb:v*p*d*dc*dsc*dp*ic08isc06ip50in*"}},
		"sd_mod":      {Aliases: []string{"scsi:t-0x00*"}},
		"nvme":        {Aliases: []string{"pci:v*d*sv*sd*bc01sc08i02*"}},
		"r8169":       {Before: []string{"realtek"}, After: []string{"leds"}, Aliases: []string{"pci:v000010ECd00008168*"}},
		"realtek":     {},
		"leds":        {Before: []string{"r8169"}},
		"i6300esb":    {Aliases: []string{"pci:v00008086d000025AB*"}},
		"lpc_ich":     {Aliases: []string{"pci:v00008086d00002918*"}},
		"iTCO_wdt":    {Aliases: []string{"platform:iTCO_wdt"}},
		"softdog":     {},
	}
	for name, module := range modules {
		module.File = name
		modules[name] = module
	}
	m := &machine{t: t, onLoad: map[string]func() error{}}
	m.Loader = Loader{
		Index: Index{
			Modules: modules, Watchdogs: []string{"i6300esb", "lpc_ich", "iTCO_wdt", "softdog"},
			Detected: []string{"sd_mod", "usb_storage", "uas", "nvme", "xhci_pci", "r8169"},
		},
		Root: t.TempDir(), Insert: m.insert, Report: func(err error) { m.problems = append(m.problems, err.Error()) },
	}
	for _, modalias := range modaliases {
		m.plug(modalias)
	}
	return m
}

func (m *machine) insert(file, parameters string) error {
	if act := m.onLoad[file]; act != nil {
		if err := act(); err != nil {
			return err
		}
	}
	if parameters != "" {
		file += " " + parameters
	}
	m.loaded = append(m.loaded, file)
	return nil
}

func (m *machine) write(name, text string) {
	require.NoError(m.t, os.MkdirAll(filepath.Dir(m.Root+name), 0o755))
	require.NoError(m.t, os.WriteFile(m.Root+name, []byte(text+"\n"), 0o644))
}

// plug adds a device, and returns its uevent.
func (m *machine) plug(modalias string) string {
	m.devices++
	m.write(fmt.Sprintf("/sys/bus/any/devices/%d/uevent", m.devices), "DEVTYPE=any\nMODALIAS="+modalias)
	return "add@/devices/any\x00ACTION=add\x00MODALIAS=" + modalias + "\x00SEQNUM=1\x00"
}

func (m *machine) finds(module, modalias string) {
	m.onLoad[module] = func() error { m.plug(modalias); return nil }
}

// script is a list of events, each made when the loader asks for it.
type script []func() (string, error)

var errEndOfScript = errors.New("no more events")

func (s *script) Next(context.Context) (string, error) {
	if len(*s) == 0 {
		return "", errEndOfScript
	}
	next := (*s)[0]
	*s = (*s)[1:]
	return next()
}

func TestAScanFollowsABusToItsDisk(t *testing.T) {
	m := newMachine(t, xhciController)
	m.finds("xhci_pci", usbDisk)
	m.finds("uas", scsiDisk)
	m.Scan(t.Context())
	assert.Equal(t, []string{"usbcore", "xhci_pci", "usb_storage", "uas", "sd_mod"}, m.loaded)
}

func TestADeviceThatComesLateGetsItsDriver(t *testing.T) {
	m := newMachine(t)
	m.Scan(t.Context())
	events := &script{
		func() (string, error) { return "remove@/devices/any\x00MODALIAS=" + realtekCard + "\x00", nil },
		func() (string, error) { return m.plug(scsiDisk), nil },
		func() (string, error) { return m.plug(scsiDisk), nil },
	}
	require.ErrorIs(t, m.Follow(t.Context(), events), errEndOfScript)
	assert.Equal(t, []string{"sd_mod"}, m.loaded)
}

func TestLostEventsLeadToAScan(t *testing.T) {
	m := newMachine(t)
	events := &script{func() (string, error) { m.plug(scsiDisk); return "", ErrEventsLost }}
	require.ErrorIs(t, m.Follow(t.Context(), events), errEndOfScript)
	assert.Equal(t, []string{"sd_mod"}, m.loaded)
}

func TestSoftDependenciesSurroundADriverAndMayFail(t *testing.T) {
	m := newMachine(t, realtekCard)
	m.Scan(t.Context())
	assert.Equal(t, []string{"realtek", "r8169", "leds"}, m.loaded)

	m = newMachine(t, realtekCard)
	m.onLoad["realtek"] = func() error { return syscall.ENODEV }
	m.Scan(t.Context())
	assert.Equal(t, []string{"r8169", "leds"}, m.loaded)
	assert.Empty(t, m.problems, "a module for other hardware is no problem")
}

func TestAFailureIsReportedOnceAndStopsOnlyWhatNeedsIt(t *testing.T) {
	m := newMachine(t, xhciController, usbDisk, scsiDisk)
	m.onLoad["usbcore"] = func() error { return syscall.ENOEXEC }
	m.Scan(t.Context())
	assert.Equal(t, []string{"sd_mod"}, m.loaded)
	assert.Equal(t, []string{"the driver usbcore failed to load: exec format error"}, m.problems)
}

func TestAModuleThatIsLoadedAlreadyServesOthers(t *testing.T) {
	m := newMachine(t, usbDisk)
	m.write("/sys/module/usbcore/initstate", "live")
	m.onLoad["usb_storage"] = func() error { return syscall.EEXIST }
	m.Scan(t.Context())
	assert.Equal(t, []string{"uas"}, m.loaded)
	assert.Empty(t, m.problems)
}

func TestAModuleGetsItsParametersFromTheCommandLine(t *testing.T) {
	m := newMachine(t)
	m.write("/proc/cmdline", "monok8s.slot=A usb-storage.quirks=152d:0578:u root=a.b usb_storage.delay_use=0")
	m.Index.Always = []string{"usb_storage"}
	m.LoadAlways()
	assert.Equal(t, []string{"usbcore", "usb_storage quirks=152d:0578:u delay_use=0"}, m.loaded)
}

func TestTheFirstWatchdogThatWorksIsTheOnlyOne(t *testing.T) {
	const card, chipset = "pci:v00008086d000025ABsv0", "pci:v00008086d00002918sv0"
	for name, c := range map[string]struct{ devices, working, want []string }{
		"a card":              {[]string{chipset, card}, []string{"i6300esb", "iTCO_wdt"}, []string{"i6300esb"}},
		"in the chipset":      {[]string{chipset}, []string{"iTCO_wdt"}, []string{"lpc_ich", "iTCO_wdt"}},
		"off in the firmware": {[]string{chipset}, nil, []string{"lpc_ich", "iTCO_wdt", "softdog"}},
		"none":                {nil, nil, []string{"softdog"}},
	} {
		m := newMachine(t, c.devices...)
		m.finds("lpc_ich", "platform:iTCO_wdt")
		for _, driver := range c.working {
			m.onLoad[driver] = func() error { m.write("/dev/watchdog", ""); return nil }
		}
		m.LoadWatchdog()
		assert.Equal(t, c.want, m.loaded, name)
	}
}

func TestAliasesMatchAsForModprobe(t *testing.T) {
	const cpu = "cpu:type:x86,ven0000fam0006mod00BE:feature:,0000,0099,01C0"
	for _, c := range []struct {
		alias, file, text string
		want              bool
	}{
		{"cpu:type:x86,ven*fam*mod*:feature:*0099*", "/sys/bus/cpu/devices/cpu0/uevent", "MODALIAS=" + cpu + "\n", true},
		{"cpu:type:x86,ven0002fam*mod*:feature:*", "/sys/bus/cpu/devices/cpu0/uevent", "MODALIAS=" + cpu + "\n", false},
		{"dmi*:svnAcme:*", "/sys/class/dmi/id/modalias", "dmi:bd04/01/2024:svnAcme:pnBox:", true},
		{"input:b*v*p*e*-e*k*", "/sys/class/input/input0/modalias", "input:b0019v0000p0001e0000-e0,1,k74,", true},
		{"platform:rtc_efi", "/sys/bus/platform/devices/a/uevent", "MODALIAS=platform:rtc-efi", true},
		{"platform:rtc", "/sys/bus/platform/devices/a/uevent", "MODALIAS=platform:rtc-efi", false},
		{"usb:v1p1d0[0-2]*", "/sys/bus/usb/devices/a/uevent", "MODALIAS=usb:v1p1d0100", true},
		{"usb:v1p1d0[0-2]*", "/sys/bus/usb/devices/a/uevent", "MODALIAS=usb:v1p1d0300", false},
	} {
		m := newMachine(t)
		m.write(c.file, c.text)
		m.Index = Index{Detected: []string{"a"}, Modules: map[string]Module{"a": {Aliases: []string{c.alias}}}}
		m.Scan(t.Context())
		assert.Equal(t, c.want, len(m.loaded) == 1, "%s and %s", c.alias, c.text)
	}
}

func TestADamagedIndexIsNamed(t *testing.T) {
	m := newMachine(t)
	index, err := ReadIndex(m.Root + "/index")
	require.NoError(t, err)
	assert.Zero(t, index)
	m.write("/index", "{")
	_, err = ReadIndex(m.Root + "/index")
	assert.ErrorContains(t, err, "/index is not an index of drivers")
}

func TestMissingFirmwareIsRecordedOnce(t *testing.T) {
	root := t.TempDir()
	assert.NoError(t, MissingFirmware("[    2.1] r8169 0000:02:00.0 eth0: Link is Down"))
	for range 2 {
		problem := MissingFirmware(
			"[    2.1] r8169 0000:02:00.0: Direct firmware load for rtl_nic/rtl8168h-2.fw failed with error -2")
		require.NoError(t, AddProblem(root, problem))
	}
	const want = "the driver r8169 lacks the firmware rtl_nic/rtl8168h-2.fw for 0000:02:00.0"
	assert.Equal(t, []string{want}, Problems(root))
}
