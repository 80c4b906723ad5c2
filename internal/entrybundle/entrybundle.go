// Package entrybundle encodes C2SP entry bundles, for those who write them without Tessera.
package entrybundle

import "encoding/binary"

// Encode takes leaves of at most 65,535 bytes each.
func Encode(leaves [][]byte) []byte {
	size := 2 * len(leaves)
	for _, leaf := range leaves {
		size += len(leaf)
	}
	data := make([]byte, 0, size)
	for _, leaf := range leaves {
		data = append(binary.BigEndian.AppendUint16(data, uint16(len(leaf))), leaf...)
	}
	return data
}
