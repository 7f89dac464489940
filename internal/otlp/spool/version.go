package spool

// A version tells a file's states apart.
type version struct {
	name               string
	size, progressSize int64
}

func versionOf(f file, progress map[string]int64) version {
	return version{f.Name(), sizeOf(f), progress[f.base]}
}

// progressSizes returns the sizes of the progress files, by their segments' names.
func progressSizes(files []file) map[string]int64 {
	sizes := map[string]int64{}
	for _, f := range files {
		if f.kind == progressFile {
			sizes[f.base] = sizeOf(f)
		}
	}
	return sizes
}

// sizeOf returns zero for a file that has gone.
func sizeOf(f file) int64 {
	info, err := f.Info()
	if err != nil {
		return 0
	}
	return info.Size()
}
