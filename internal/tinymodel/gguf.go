package tinymodel

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

const (
	ggufVersion = 3
	alignment   = 32

	// Types of metadata values.
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeBool    uint32 = 7
	typeString  uint32 = 8
	typeArray   uint32 = 9

	tensorFloat32 uint32 = 0
)

type setting struct {
	key   string
	value any
}

type tensor struct {
	name    string
	shape   []uint64 // the length of a row comes first
	weights []float32
}

type encoder struct{ bytes.Buffer }

func encode(settings []setting, tensors []tensor) []byte {
	var file, weights encoder
	file.WriteString("GGUF")
	file.put(uint32(ggufVersion), uint64(len(tensors)), uint64(len(settings)))
	for _, s := range settings {
		file.put(s.key)
		file.putTyped(s.value)
	}
	for _, t := range tensors {
		file.put(t.name, uint32(len(t.shape)), t.shape, tensorFloat32, uint64(weights.Len()))
		weights.put(t.weights)
		weights.align()
	}
	file.align()
	return append(file.Bytes(), weights.Bytes()...)
}

func (e *encoder) put(values ...any) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			e.put(uint64(len(text)), []byte(text))
		} else if err := binary.Write(e, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func (e *encoder) putTyped(value any) {
	switch v := value.(type) {
	case uint32:
		e.put(typeUint32, v)
	case float32:
		e.put(typeFloat32, v)
	case bool:
		e.put(typeBool, v)
	case string:
		e.put(typeString, v)
	case []int32:
		e.put(typeArray, typeInt32, uint64(len(v)), v)
	case []float32:
		e.put(typeArray, typeFloat32, uint64(len(v)), v)
	case []string:
		e.put(typeArray, typeString, uint64(len(v)))
		for _, text := range v {
			e.put(text)
		}
	default:
		panic(fmt.Sprintf("no GGUF type for %T", value))
	}
}

func (e *encoder) align() { e.Write(make([]byte, -e.Len()&(alignment-1))) }
