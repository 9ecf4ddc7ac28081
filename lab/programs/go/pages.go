package main

import (
	"bytes"
	"container/list"
	"strconv"
	"strings"
	"sync"
)

// Sitemap builds about a kilobyte for each page, and keeps none of it.
func Sitemap(pages string) (string, error) {
	count, err := strconv.Atoi(pages)
	var entries []string
	for page := range count {
		entries = append(entries, strings.Repeat("<loc>/lamps/"+strconv.Itoa(page)+"</loc>", 48))
	}
	return strconv.Itoa(len(entries)), err
}

// PreviewCache keeps the newest previews, up to its capacity.
type PreviewCache struct {
	mutex    sync.Mutex
	capacity int
	order    list.List
	previews map[string][]byte
}

func NewPreviewCache(capacity int) *PreviewCache {
	return &PreviewCache{capacity: capacity, previews: map[string][]byte{}}
}

func (cache *PreviewCache) Preview(name string) (string, error) {
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	if _, kept := cache.previews[name]; !kept {
		if cache.order.Len() == cache.capacity {
			delete(cache.previews, cache.order.Remove(cache.order.Front()).(string))
		}
		cache.order.PushBack(name)
		cache.previews[name] = bytes.Repeat([]byte("RGBA"), 160*160)
	}
	return strconv.Itoa(len(cache.previews[name])), nil
}
