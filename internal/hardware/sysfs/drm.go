package sysfs

// RenderMinors returns the N of each /dev/dri/renderDN that a PCI function has.
func RenderMinors(fsys FS, address string) ([]int, error) {
	return numbered(fsys, pciPath(address, "drm"), "renderD")
}
